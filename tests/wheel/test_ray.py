import os
import sys
from pathlib import Path

# The cluster then listens only on the loopback address.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import numpy as np
import pytest
import ray
from ray.cluster_utils import Cluster

import ortolan

sys.path.insert(0, str(EXAMPLE := Path(__file__).parents[2] / "examples/ray"))
import classify_digits


@pytest.fixture
def two_nodes(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLE))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # Three is not the number of threads that a session would take by itself. The fourth core reads the data.
    node = {"num_cpus": 4, "object_store_memory": 200 << 20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    cluster.add_node(**node)
    ray.init(cluster.address)
    yield
    ray.shutdown()
    cluster.shutdown()


def test_batch_inference_on_two_nodes(two_nodes):
    class Witness(classify_digits.Classifier):
        def __init__(self, session):
            self.log = []
            ortolan.set_default_logger_callback(lambda *record: self.log.append(record[-1]), 1)
            super().__init__(ray.cloudpickle.loads(ray.cloudpickle.dumps(session)))

        def __call__(self, batch):
            count, node = len(batch["data"]), ray.get_runtime_context().get_node_id()
            return super().__call__(batch) | {"node": [node] * count, "log": [self.log[0]] * count}

    images = np.random.default_rng(0).random((8000, 1, 8, 8), np.float32)
    rows = classify_digits.classify(images, 2, 3, Witness).take_all()
    [wanted] = ortolan.InferenceSession(classify_digits.MODEL).run(
        None, {"image": np.stack([row["data"] for row in rows])}
    )
    assert len(rows) == len(images)
    assert [row["digit"] for row in rows] == wanted.argmax(1).tolist()
    assert len({row["node"] for row in rows}) == 2
    assert all("3 thread(s)" in row["log"] for row in rows)
