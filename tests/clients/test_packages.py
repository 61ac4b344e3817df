"""Unmodified packages from PyPI, each run on the ONNX Runtime that it brings and under `ortolan exec`."""

import ctypes
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime_extensions
import pytest
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper
from tokenizers import Tokenizer

from ort_client import Runtime, Session, relative_error
from support import BUILD, LIBRARY, Graph, normal

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def run_on_both(module, folder):
    command = [sys.executable, Path(__file__).parent / "packages/main.py", module, folder]
    ours, theirs = (
        json.loads(subprocess.check_output(x)) for x in ([BUILD / "bin/ortolan", "exec", "--", *command], command)
    )
    assert ours["engines"] == [str(LIBRARY.resolve())]
    assert all("site-packages" in path for path in theirs["engines"])
    return ours["result"], theirs["result"]


def unpack_wheel(requirement, folder):
    subprocess.check_call(
        [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder, requirement]
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


def test_sherpa_onnx_speaks_and_detects_speech(tmp_path):
    config = json.loads(Path(hf_hub_download("rhasspy/piper-voices", VOICE + ".json")).read_text())
    voice = onnx.load(hf_hub_download("rhasspy/piper-voices", VOICE))
    described = {"model_type": "vits", "comment": "piper", "language": "English", "voice": config["espeak"]["voice"]}
    helper.set_model_props(
        voice, described | {"has_espeak": "1", "n_speakers": "1", "sample_rate": str(config["audio"]["sample_rate"])}
    )
    onnx.save(voice, tmp_path / "voice.onnx")
    (tmp_path / "tokens.txt").write_text(
        "".join(f"{sound} {ids[0]}\n" for sound, ids in config["phoneme_id_map"].items())
    )
    shutil.copy(next(unpack_wheel("silero-vad==6.3", tmp_path / "silero").rglob("silero_vad.onnx")), tmp_path)

    ours, theirs = run_on_both("speech", tmp_path)
    assert relative_error(np.array(ours["samples"]), np.array(theirs["samples"])) < 1e-3
    assert ours["segments"] == theirs["segments"]
    [(start, length)] = ours["segments"]
    assert start == pytest.approx(2, abs=0.3)
    assert length == pytest.approx(ours["seconds"], abs=0.5)


def write_decoder(folder, vocabulary, layers=2, heads=4, kv_heads=2, size=16):
    """A small Llama with random weights, in the operators that the package's own builder writes."""
    random, g, width = np.random.default_rng(0), Graph(), heads * size

    def port(name, element, shape):
        g.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def project(x, outputs, inputs=width):
        return g.MatMul(x, normal(random, inputs, outputs) / np.float32(inputs**0.5))

    def norm(x):
        return g.SimplifiedLayerNormalization(x, np.ones(width, np.float32), epsilon=1e-5)

    x = g.Gather(normal(random, vocabulary, width), port("input_ids", TensorProto.INT64, ["batch", "steps"]))
    mask = port("attention_mask", TensorProto.INT64, ["batch", "total"])
    lengths = g.Cast(g.Sub(g.ReduceSum(mask, [1], keepdims=0), 1), to=TensorProto.INT32)
    total = g.Cast(g.Gather(g.Shape(mask), 1), to=TensorProto.INT32)
    angles = np.outer(np.arange(64), 10_000 ** -(np.arange(0, size, 2) / size)).astype(np.float32)
    outputs = []
    for layer in range(layers):
        past = [
            port(f"past_key_values.{layer}.{part}", TensorProto.FLOAT, ["batch", kv_heads, "past", size])
            for part in ("key", "value")
        ]
        q, k, v = (project(norm(x), count * size) for count in (heads, kv_heads, kv_heads))
        attended = g.GroupQueryAttention(
            q,
            k,
            v,
            *past,
            lengths,
            total,
            np.cos(angles),
            np.sin(angles),
            outputs=3,
            domain="com.microsoft",
            num_heads=heads,
            kv_num_heads=kv_heads,
            do_rotary=1,
        )[0]
        g.nodes[-1].output[1:] = present = [f"present.{layer}.{part}" for part in ("key", "value")]
        outputs += [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", kv_heads, "total", size])
            for name in present
        ]
        x = g.Add(x, project(attended, width))
    project(norm(x), vocabulary)
    g.nodes[-1].output[0] = "logits"
    graph = g.body(helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", "steps", vocabulary]), *outputs)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "model.onnx")
    decoder = {"filename": "model.onnx", "head_size": size, "hidden_size": width, "num_hidden_layers": layers}
    decoder |= {"num_attention_heads": heads, "num_key_value_heads": kv_heads}
    model = {"type": "llama", "vocab_size": vocabulary, "context_length": 64, "decoder": decoder}
    model |= dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], vocabulary - 1)
    (folder / "genai_config.json").write_text(json.dumps({"model": model, "search": {"max_length": 64}}))


def test_onnxruntime_genai_generates_text(tmp_path):
    shutil.copy(hf_hub_download("distilbert/distilgpt2", "tokenizer.json"), tmp_path)
    special = dict.fromkeys(["bos_token", "eos_token", "unk_token"], "<|endoftext|>")
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "GPT2Tokenizer"} | special))
    write_decoder(tmp_path, 50_257)
    ours, theirs = run_on_both("generation", tmp_path)
    assert ours == theirs == [ours[0]] * 2
    assert ours[0].startswith("The ortolan is")
    assert len(set(ours[0].split())) > 15


def test_onnxruntime_extensions_tokenizes():
    files = {
        name: Path(hf_hub_download("distilbert/distilgpt2", name)).read_text()
        for name in ["vocab.json", "merges.txt", "tokenizer.json"]
    }
    nodes = [
        helper.make_node(
            "GPT2Tokenizer",
            ["text"],
            ["ids", "mask"],
            domain="ai.onnx.contrib",
            vocab=files["vocab.json"],
            merges=files["merges.txt"],
        ),
        helper.make_node("Mul", ["ids", "mask"], ["tokens"]),
    ]
    ports = [
        [helper.make_tensor_value_info(*port, None)]
        for port in [("text", TensorProto.STRING), ("tokens", TensorProto.INT64)]
    ]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.contrib", 1)]
    model = helper.make_model(helper.make_graph(nodes, "tokenizer", *ports), opset_imports=opsets, ir_version=10)
    runtime = Runtime(LIBRARY)
    session = Session(runtime, model.SerializeToString(), operator_library=onnxruntime_extensions.get_library_path())
    texts = ["The ortolan is a small bunting.", "Grüße, 世界!"]
    wanted = [Tokenizer.from_str(files["tokenizer.json"]).compile().encode(text).ids for text in texts]
    [tokens] = session.run({"text": np.array(texts, object)})
    assert tokens.tolist() == [ids + [0] * (tokens.shape[1] - len(ids)) for ids in wanted]
    assert runtime.raw("GetBuildInfoString", returns=ctypes.c_char_p).startswith(b"Ortolan")
