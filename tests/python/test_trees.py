"""Random ensembles, row by row and in batches, against a plain walk."""

import operator

import numpy as np
import pytest
from onnx import numpy_helper

from support import Graph, assert_same

TESTS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne, lambda x, members: x in members]
MERGES = [np.mean, np.sum, np.min, np.max]


class Ensemble:
    """A leaf is (target, weight), and a branch is (feature, mode, bound, takes missing, if true, if false)."""

    def __init__(self, random, dtype, trees, tests, targets):
        self.random, self.dtype, self.targets = random, dtype, targets
        odd = [0.0, -0.0, np.inf, -np.inf, np.finfo(dtype).max, np.finfo(dtype).smallest_normal]
        self.numbers = np.concatenate([random.standard_normal(700), np.resize(odd, 60)]).astype(dtype)
        self.trees = [self.grow(random.integers(tests // 2, tests) + 1) for _ in range(trees)]

    def grow(self, tests):
        r = self.random
        if tests == 0:
            return r.integers(self.targets), self.dtype(r.standard_normal())
        mode, left = r.choice(7, p=[0.3, 0.3, 0.1, 0.1, 0.05, 0.1, 0.05]), r.choice([0, r.integers(tests)])
        bound = r.choice(self.numbers, r.integers(1, 6)).tolist() if mode == 6 else r.choice(self.numbers)
        return r.integers(2), mode, bound, r.integers(2), self.grow(left), self.grow(tests - 1 - left)

    def rows(self, count):
        x = self.random.choice(self.numbers, (count, 2))
        x = np.where(self.random.random(x.shape) < 0.2, np.nextafter(x, self.dtype(1)), x)
        return np.where(self.random.random(x.shape) < 0.1, np.nan, x).astype(self.dtype)

    def score(self, row, merge):
        votes = [[] for _ in range(self.targets)]
        for tree in self.trees:
            node = tree
            while len(node) > 2:
                feature, mode, bound, takes_missing, yes, no = node
                is_missing = np.isnan(row[feature])
                node = yes if TESTS[mode](row[feature], bound) or (is_missing and takes_missing) else no
            votes[node[0]].append(float(node[1]))
        return [sum(own) / len(self.trees) if merge == 0 else MERGES[merge](own or [0]) for own in votes]

    def attributes(self):
        branches, leaves, members = [], [], []

        def add(node):
            if len(node) == 2:
                leaves.append(node)
                return len(leaves) - 1, 1
            feature, mode, bound, takes_missing, yes, no = node
            branches.append((feature, mode, 0 if mode == 6 else bound, takes_missing, *add(yes), *add(no)))
            members.extend([*bound, np.nan] if mode == 6 else [])
            return len(branches) - 1, 0

        roots = [add(tree)[0] for tree in self.trees]
        names = "featureids modes splits missing_value_tracks_true truenodeids trueleafs falsenodeids falseleafs"
        lists = dict(zip([f"nodes_{name}" for name in names.split()], zip(*branches, strict=True), strict=True))
        lists["leaf_targetids"], lists["leaf_weights"] = zip(*leaves, strict=True)
        lists |= {"tree_roots": roots} | ({"membership_values": members} if members else {})
        types = dict.fromkeys(["nodes_splits", "leaf_weights", "membership_values"], self.dtype)
        types["nodes_modes"] = np.uint8
        return {
            name: numpy_helper.from_array(np.array(items, types[name])) if name in types else list(map(int, items))
            for name, items in lists.items()
        }


@pytest.mark.parametrize("merge", range(4))
@pytest.mark.parametrize(
    ("dtype", "trees", "tests", "targets", "batch_method"),
    [
        (np.float32, 150, 30, 1, "scan"),
        (np.float32, 9, 120, 3, "scan"),
        (np.float32, 3, 600, 2, "walk"),
        (np.float64, 9, 20, 2, "walk"),
    ],
)
def test_every_kind_of_test(each_engine, random, merge, dtype, trees, tests, targets, batch_method):
    ensemble = Ensemble(random, dtype, trees, tests, targets)
    g = Graph()
    x = ensemble.rows(280)
    y = g.TreeEnsemble(
        g.input(x), domain="ai.onnx.ml", n_targets=targets, aggregate_function=merge, **ensemble.attributes()
    )
    g.versions["ai.onnx.ml"] = 5
    assert each_engine.steps(g, y) == [f"TreeEnsemble, {batch_method}"]
    session = each_engine.load(g.model(y))
    [batch] = session.run(g.feed)
    assert_same(batch, np.array([ensemble.score(row, merge) for row in x], dtype), 1e-6, 1e-6)
    for first, count in [(0, 1), (5, 7), (40, 33)]:
        assert session.run({"x0": x[first:][:count]})[0].tobytes() == batch[first:][:count].tobytes()


def test_a_double_threshold_between_two_floats(engine):
    x = np.array([[np.nextafter(np.float32(0.1), np.float32(0))], [0.1]], np.float32)
    g = Graph()
    g.versions["ai.onnx.ml"] = 3
    for mode, expected in {"LEQ": [1, 0], "LT": [1, 0], "GT": [0, 1], "GTE": [0, 1], "EQ": [0, 0]}.items():
        nodes = {"treeids": [0] * 3, "nodeids": [0, 1, 2], "featureids": [0] * 3, "truenodeids": [1, 0, 0]}
        nodes |= {"falsenodeids": [2, 0, 0], "modes": [f"BRANCH_{mode}", "LEAF", "LEAF"]}
        nodes["values_as_tensor"] = numpy_helper.from_array(np.array([0.1, 0, 0]))
        votes = {"treeids": [0], "nodeids": [1], "ids": [0], "weights": [1.0]}
        attributes = {f"nodes_{k}": v for k, v in nodes.items()} | {f"target_{k}": v for k, v in votes.items()}
        y = g.TreeEnsembleRegressor(g.input(x), domain="ai.onnx.ml", n_targets=1, **attributes)
        assert engine.run(g, y)[0].ravel().tolist() == expected
