"""Times programs that do only one job beside Ortolan: TL2cgen compiles trees, and llama.cpp decodes."""

import argparse
import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import tl2cgen
import transformers
import treelite

import workloads
from engines import LibraryRunner, load_feeds
from ort_client import ROOT
from workloads.language import SMOLLM

THREADS = 2


def seconds(work: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < 1.5:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def report(folder: Path, specialist: str, theirs: float) -> None:
    runner, feeds = (
        LibraryRunner(ROOT / "build/lib/libonnxruntime.so.1", folder / "model.onnx", THREADS),
        load_feeds(folder),
    )
    runner.prepare(feeds)
    ours = seconds(partial(runner.repeat, 1)) / len(feeds)
    print(
        f"{folder.name:16}{1e3 * ours:9.3f} ms {specialist:>12}{1e3 * theirs:9.3f} ms{theirs / ours:7.2f}x", flush=True
    )


def compiled_trees(folder: Path) -> None:
    library = folder / "tl2cgen.so"
    if not library.exists():
        if (folder / "lightgbm.txt").exists():
            model = treelite.frontend.load_lightgbm_model(folder / "lightgbm.txt")
        else:
            model = treelite.frontend.load_xgboost_model(folder / "xgboost.json")
        tl2cgen.export_lib(model, "gcc", library, {"parallel_comp": 8, "quantize": 1})
    predictor, rows = tl2cgen.Predictor(library, nthread=THREADS), load_feeds(folder)[0]["X"]
    matrix = tl2cgen.DMatrix(rows.astype(predictor.threshold_type))
    report(folder, "TL2cgen", seconds(partial(predictor.predict, matrix)))


def write_gguf(path: Path) -> None:
    """For timing only: it has no vocabulary. Like the ONNX model's, its matrices have 4 bits in blocks of 32."""
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM)
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in model.state_dict().items():
        kind = gguf.GGMLQuantizationType.Q4_0 if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        data = gguf.quantize(np.asarray(tensor.float()), kind)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp(folder: Path, model: Path) -> None:
    feed = load_feeds(folder)[0]
    new, past = feed["input_ids"].size, feed["past.0.key"].shape[2]
    job = ["-p", 0, "-n", 16, "-d", past] if new == 1 else ["-p", new, "-n", 0]
    command = ["llama-bench", "-m", model, "-t", THREADS, "-fa", "0,1", "-o", "json", *job]
    results = json.loads(subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout)
    report(folder, "llama.cpp", new / max(statistics.median(result["samples_ts"]) for result in results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="where the models are kept")
    cache = parser.parse_args().cache
    for folder in workloads.prepare(cache, ["lightgbm_batch", "xgboost_batch"]):
        compiled_trees(folder)
    if not shutil.which("llama-bench"):
        raise SystemExit("llama.cpp's llama-bench must be on the path")
    write_gguf(cache / "smollm.gguf")
    for folder in workloads.prepare(cache, ["smollm_short", "smollm_long", "smollm_prompt"]):
        llama_cpp(folder, cache / "smollm.gguf")


if __name__ == "__main__":
    main()
