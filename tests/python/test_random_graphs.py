"""Random graphs of views, movers, reductions and arithmetic, so that every operator meets every layout."""

import numpy as np

from support import Graph, normal


def shift_and_scale(x, axes, centred=True):
    d = x - x.mean(axes, keepdims=True) if centred else x
    return d / np.sqrt((d * d).mean(axes, keepdims=True) + 0.5)


class Grower:
    """Each method takes a value's name and its float64 array, and gives those of a new value."""

    def __init__(self, random):
        self.random, self.g, self.values = random, Graph(), []
        for _ in range(2):
            x = normal(random, *random.choice([1, 2, 3, 5, 16, 18], random.integers(1, 5)))
            self.values.append(
                (
                    self.g.input(
                        x, [int(n) if random.random() < 0.5 else self.pick(["a", "b", None]) for n in x.shape]
                    ),
                    x.astype(np.float64),
                )
            )

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def axis(self, x):
        return int(self.random.integers(x.ndim))

    def grow(self):
        name, x = self.pick(self.values[-3:] if self.random.random() < 0.7 else self.values)
        step = self.pick(
            [getattr(self, method) for method in dir(self) if method.startswith("add_")]
            + [self.add_binary] * 4
            + [self.add_unary] * 2
        )
        if (
            (result := step(name, x))
            and result[1].ndim in range(1, 6)
            and 0 < result[1].size < 60000
            and 1e-2 < abs(result[1]).max() < 100
        ):
            self.values.append(result)

    def add_unary(self, name, x):
        op, function = self.pick(
            [
                ("Tanh", np.tanh),
                ("Relu", lambda v: v.clip(0)),
                ("Neg", np.negative),
                ("Sigmoid", lambda v: 1 / (1 + np.exp(-v))),
                ("Sin", np.sin),
            ]
        )
        return getattr(self.g, op)(name), function(x)

    def add_binary(self, name, x):
        fitting = [
            (n, y)
            for n, y in self.values
            if all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))
        ]
        constant = normal(self.random, *(n if self.random.random() < 0.5 else 1 for n in x.shape[self.axis(x) :]))
        (a, left), (b, right) = [(name, x), self.pick([*fitting, (constant, constant)])][:: self.pick([1, -1])]
        op, function = self.pick(
            [("Add", np.add), ("Add", np.add), ("Sub", np.subtract), ("Mul", np.multiply), ("Max", np.maximum)]
        )
        return (
            (getattr(self.g, op)(a, b), function(left, right))
            if np.prod(np.broadcast_shapes(left.shape, right.shape)) < 60000
            else None
        )

    def add_where(self, name, x):
        condition = self.random.random(x.shape[self.axis(x) :]) < 0.5
        return self.g.Where(condition, name, 0.5), np.where(condition, x, 0.5)

    def add_transpose(self, name, x):
        order = self.random.permutation(x.ndim).tolist()
        return self.g.Transpose(name, perm=order), x.transpose(order)

    def add_reshape(self, name, x):
        axis = self.axis(x)
        if x.shape[axis] % 2 == 0:
            shape = self.g.Concat(self.g.Shape(name, end=axis), [2, -1], self.g.Shape(name, start=axis + 1), axis=0)
            return self.g.Reshape(name, shape), x.reshape(*x.shape[:axis], 2, -1, *x.shape[axis + 1 :])
        return self.g.Reshape(name, [0] * axis + [-1]), x.reshape(*x.shape[:axis], -1)

    def add_slice(self, name, x):
        axis, (start, end, step) = (
            self.axis(x),
            self.pick([(1, 99, 1), (0, -1, 1), (0, 99, 2), (-1, -99, -1), (99, 0, -2)]),
        )
        return self.g.Slice(name, [start], [end], [axis], [step]), x[(slice(None),) * axis + (slice(start, end, step),)]

    def add_split(self, name, x):
        axis, part = self.axis(x), self.pick([0, 1])
        return self.g.Split(name, [1, x.shape[axis] - 1], axis=axis, outputs=2)[part], np.split(x, [1], axis)[part]

    def add_expand(self, name, x):
        axis = self.axis(x)
        shape = [1] * axis + [3] + [1] * (x.ndim - axis)
        return self.g.Expand(self.g.Unsqueeze(name, [axis]), shape), np.expand_dims(x, axis) * np.ones(shape)

    def add_concat(self, name, x):
        axis = self.axis(x)
        fitting = [
            (n, y)
            for n, y in self.values
            if y.ndim == x.ndim and np.array_equal(np.delete(y.shape, axis), np.delete(x.shape, axis))
        ]
        names, arrays = zip((name, x), *(self.pick(fitting) for _ in range(self.pick([1, 2]))), strict=True)
        return self.g.Concat(*names, axis=axis), np.concatenate(arrays, axis)

    def add_gather(self, name, x):
        axis = self.axis(x)
        indices = self.random.integers(-x.shape[axis], x.shape[axis], self.pick([(), (3,)]))
        return self.g.Gather(name, indices, axis=axis), np.take(x, indices, axis)

    def add_pad(self, name, x):
        pads, mode = self.random.choice([0, 0, 1, 4], (x.ndim, 2)), self.pick(["constant", "reflect", "edge", "wrap"])
        return self.g.Pad(name, pads.T.flatten(), mode=mode), np.pad(x, pads, mode)

    def add_tile(self, name, x):
        repeats = self.random.choice([1, 1, 2], x.ndim)
        return self.g.Tile(name, repeats), np.tile(x, repeats)

    def add_resize(self, name, x):
        axis = self.axis(x)
        n = x.shape[axis]
        if self.random.random() < 0.5:
            return self.g.Resize(name, None, np.float32([2]), axes=[axis]), x.repeat(2, axis)
        resized = np.apply_along_axis(
            lambda line: np.interp((np.arange(3 * n) + 0.5) / 3 - 0.5, np.arange(n), line), axis, x
        )
        return self.g.Resize(name, None, None, [3 * n], axes=[axis], mode="linear"), resized

    def add_reduce(self, name, x):
        axes, keeps = sorted({self.axis(x), self.axis(x)}), self.pick([0, 1])
        op, function = self.pick(
            [("ReduceMean", np.mean), ("ReduceMax", np.max), ("ReduceL1", lambda v, *a, **k: abs(v).sum(*a, **k))]
        )
        return getattr(self.g, op)(name, axes, keepdims=keeps), function(x, tuple(axes), keepdims=bool(keeps))

    def add_cumsum(self, name, x):
        axis = self.axis(x)
        return self.g.CumSum(name, axis), x.cumsum(axis)

    def add_trilu(self, name, x):
        return (self.g.Trilu(name, 1, upper=0), np.tril(x, 1)) if x.ndim > 1 else None

    def add_scatter(self, name, x):
        y = x.copy()
        y[-1] += x[0]
        return self.g.ScatterND(name, [[-1]], self.g.Slice(name, [0], [1]), reduction="add"), y

    def add_softmax(self, name, x):
        axis = self.axis(x)
        return self.g.Softmax(name, axis=axis), np.exp(x) / np.exp(x).sum(axis, keepdims=True)

    def add_layer_norm(self, name, x):
        axis = self.axis(x)
        scale = normal(self.random, *x.shape[self.axis(x) :])
        return self.g.LayerNormalization(name, scale, axis=axis, epsilon=0.5), shift_and_scale(
            x, tuple(range(axis, x.ndim))
        ) * scale

    def add_instance_norm(self, name, x):
        if x.ndim < 3:
            return None
        ones = np.ones(x.shape[1], np.float32)
        return self.g.InstanceNormalization(name, ones, ones, epsilon=0.5), shift_and_scale(
            x, tuple(range(2, x.ndim))
        ) + 1

    def add_matmul(self, name, x):
        w = normal(self.random, x.shape[-1], self.pick([x.shape[-1], 16, 5])) / 4
        return self.g.MatMul(name, w), x @ w

    def add_conv(self, name, x):
        if x.ndim < 3:
            return None
        ones = [1] * (x.ndim - 2)
        if self.random.random() < 0.4:
            w = normal(self.random, x.shape[1], 1, *ones[1:], 3) / 2
            padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(1, 1)])
            y = sum(padded[..., t : t + x.shape[-1]] * w[..., t].reshape(-1, *ones) for t in range(3))
            return self.g.Conv(name, w, group=x.shape[1], pads=([0] * (x.ndim - 3) + [1]) * 2), y
        w = normal(self.random, self.pick([x.shape[1], 16]), x.shape[1]) / 4
        return self.g.Conv(name, w.reshape(*w.shape, *ones)), np.moveaxis(np.tensordot(x, w, (1, 1)), -1, 1)


def test_random_graphs(each_engine, random):
    for _ in range(250):
        grower = Grower(random)
        while len(grower.values) < 16:
            grower.grow()
        names, expected = zip(grower.values[-1], grower.pick(grower.values), strict=True)
        each_engine.check(grower.g, *names, expected=expected, tolerance=1e-4)
