"""A pytest plugin that saves the small models which the tests run, with their inputs, as seeds for the fuzzers."""

import hashlib
import io
import os
from pathlib import Path

import numpy as np
import onnx

from ort_client import Session

CORPUS = Path(os.environ["ORTOLAN_CACHE"], "corpus")
LARGEST = 6000


def save(targets, kind, data):
    """One seed of each kind is enough."""
    for target in targets:
        path = CORPUS / target / hashlib.sha1(repr(kind).encode()).hexdigest()
        if len(data) <= LARGEST and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)


def save_array(array):
    kind = array.dtype.str, array.ndim
    save(["command_files"], kind, onnx.numpy_helper.from_array(array).SerializeToString())
    for write in (np.save, np.savez, np.savez_compressed):
        write(file := io.BytesIO(), array.T)
        save(["command_files"], (kind, write.__name__), file.getvalue())


def pytest_configure():
    load, run, seen = Session.__init__, Session.run, set()

    def remember(self, runtime, model, *arguments, **keywords):
        self.source = model if isinstance(model, bytes) and len(model) < LARGEST else None
        load(self, runtime, model, *arguments, **keywords)

    def run_and_save(self, feed):
        results = run(self, feed)
        arrays = {name: x for name, x in feed.items() if isinstance(x, np.ndarray)}
        if self.source and sum(x.nbytes for x in arrays.values()) < LARGEST:
            model, self.source = onnx.ModelProto.FromString(self.source), None
            nodes = [(node.op_type, len(node.input), [a.name for a in node.attribute]) for node in model.graph.node]
            types = [(x.dtype.kind, x.itemsize == 4) for x in arrays.values()][:1]
            model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in arrays.items())
            save(["readers", "load_and_run"], (nodes, types, len(arrays)), model.SerializeToString())
            save(["command_files"], len(nodes), model.SerializeToString())
            for array in arrays.values():
                if (array.dtype, array.ndim) not in seen:
                    seen.add((array.dtype, array.ndim))
                    save_array(array)
        return results

    Session.__init__, Session.run = remember, run_and_save


def pytest_sessionfinish(session):
    save(["readers"], "affinities", b"1,2;3-8")
    for path in session.config._tmp_path_factory.getbasetemp().rglob("*"):
        if path.suffix in (".ort", ".onnx_adapter"):
            save(["readers", "load_and_run"], path.stat().st_size, path.read_bytes())
