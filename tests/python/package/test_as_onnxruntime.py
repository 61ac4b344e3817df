"""`import onnxruntime` in an environment that has the package installed, with ONNX Runtime and without it."""

import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

from support import SITE_PACKAGES

OTHERS = Path(sysconfig.get_path("purelib"))
IS_OURS = "import onnxruntime; assert onnxruntime.get_build_info().startswith('Ortolan')"


def make_environment(folder, packages):
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", folder])
    [site] = folder.glob("lib/*/site-packages")
    for package in [*SITE_PACKAGES.iterdir(), *packages]:
        if not (site / package.name).exists():
            (site / package.name).symlink_to(package)

    def run(code, *options):
        (folder / "script.py").write_text(textwrap.dedent(code))
        return subprocess.check_output(
            [folder / "bin/python", *options, "script.py", "an argument"], cwd=folder, text=True
        )

    return run


@pytest.fixture(scope="module")
def beside(tmp_path_factory):
    return make_environment(tmp_path_factory.mktemp("beside"), OTHERS.iterdir())


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return make_environment(tmp_path_factory.mktemp("alone"), OTHERS.glob("numpy*"))


def test_nothing_changes_unless_it_is_asked_for(beside):
    assert "Ortolan" not in beside("import ortolan, onnxruntime; print(onnxruntime.get_build_info())")


def test_an_earlier_import_does_not_stand_in_the_way(beside):
    beside(f"import onnxruntime, ortolan.as_onnxruntime; {IS_OURS}")


@pytest.mark.parametrize("environment", ["beside", "alone"])
def test_what_packages_rely_on(request, environment):
    code = f"""
        import importlib.metadata, importlib.util, subprocess, sys
        assert sys.argv[1:] == ["an argument"] and __name__ == "__main__" and sys.flags.dont_write_bytecode
        assert importlib.util.find_spec("onnxruntime") and importlib.metadata.version("onnxruntime") == "1.32.0"
        {IS_OURS}
        import ortolan
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
        assert InvalidArgument is ortolan.errors.InvalidArgument is onnxruntime.capi._pybind_state.InvalidArgument
        assert InferenceSession is ortolan.InferenceSession
        assert importlib.util.find_spec("onnxruntime.transformers.io_binding_helper")
        subprocess.check_call([sys.executable, "-c", {IS_OURS!r}])
    """
    request.getfixturevalue(environment)(code, "-B", "-m", "ortolan")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_worker_processes(beside, method):
    code = f"""
        import multiprocessing
        if __name__ == "__main__":
            import ortolan.as_onnxruntime
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                pool.apply(exec, [{IS_OURS!r}])
    """
    beside(code)


def test_the_quantizers_of_onnx_runtime_keep_working(beside):
    code = f"""
        {IS_OURS}
        import numpy as np, onnx
        from onnxruntime import quantization
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        x, w = np.random.default_rng(0).standard_normal((2, 64, 64), np.float32)
        graph = "g (float[n, 64] x) => (float[n, 64] y) {{ y = MatMul(x, w) }}"
        model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + graph)
        model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
        onnx.save(model, "float.onnx")

        class Reader(quantization.CalibrationDataReader):
            feeds = iter([{{"x": x}}])
            def get_next(self):
                return next(self.feeds, None)

        quantization.quant_pre_process("float.onnx", "ready.onnx", skip_symbolic_shape=True)
        quantization.quantize_static("ready.onnx", "static.onnx", Reader())
        quantization.quantize_dynamic("ready.onnx", "dynamic.onnx")
        four = MatMulNBitsQuantizer(model, block_size=32)
        four.process()
        four.model.save_model_to_file("four.onnx")
        for name in ["static", "dynamic", "four"]:
            [y] = onnxruntime.InferenceSession(name + ".onnx").run(None, {{"x": x}})
            assert 1e-3 < np.linalg.norm(y - x @ w) / np.linalg.norm(y) < 0.1
    """
    beside(code, "-m", "ortolan")


def test_magika_and_skl2onnx_give_the_same_results(beside):
    code = """
        import json, numpy as np, onnxruntime, pathlib
        from magika import Magika
        from skl2onnx import to_onnx
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        print(onnxruntime.get_build_info().startswith("Ortolan"))
        for result in Magika().identify_paths([pathlib.Path(x.__file__) for x in (json, np._core._multiarray_umath)]):
            print(result.output.label, round(result.score, 2))
        texts = np.array(["the wren sings", "owls hunt at night", "a wren in the hedge", "the owl sleeps"])
        pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, ["wren", "owl"] * 2)
        model = to_onnx(pipeline, texts, options={TfidfVectorizer: {"locale": "C"}})
        labels, maps = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": texts})
        print(labels, [{name: round(p, 4) for name, p in row.items()} for row in maps])
    """
    ours, theirs = beside(code, "-m", "ortolan").splitlines(), beside(code).splitlines()
    assert (ours[0], theirs[0], ours[1].split()[0]) == ("True", "False", "python")
    assert ours[1:] == theirs[1:]
