"""Times programs that do only one job beside Ortolan: TL2cgen compiles trees, and llama.cpp decodes."""

import argparse
import logging
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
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


def decoding_seconds(model: Any, past: int, new: int, attention: int) -> float:
    settings = llama_cpp.llama_context_default_params()
    settings.n_ctx = settings.n_batch = past + new + 256
    settings.n_threads = settings.n_threads_batch = THREADS
    settings.flash_attn_type = attention
    context = llama_cpp.llama_init_from_model(model, settings)
    tokens = (llama_cpp.llama_token * (past + new))(*range(past + new))

    def decode(count: int, kept: int) -> None:
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(context), 0, kept, -1)
        if count and llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(tokens, count)) != 0:
            raise RuntimeError("llama.cpp has failed")

    decode(past, 0)
    spent = seconds(partial(decode, new, past))
    llama_cpp.llama_free(context)
    return spent


def decoding(folder: Path, model: Any) -> None:
    feed = load_feeds(folder)[0]
    past, new = feed["past.0.key"].shape[2], feed["input_ids"].size
    report(folder, "llama.cpp", min(decoding_seconds(model, past, new, attention) for attention in (0, 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="where the models are kept")
    cache = parser.parse_args().cache
    for folder in workloads.prepare(cache, ["lightgbm_batch", "xgboost_batch"]):
        compiled_trees(folder)
    write_gguf(file := cache / "smollm.gguf")
    logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
    llama_cpp.llama_backend_init()
    model = llama_cpp.llama_model_load_from_file(bytes(file), llama_cpp.llama_model_default_params())
    for folder in workloads.prepare(cache, ["smollm_short", "smollm_long", "smollm_prompt"]):
        decoding(folder, model)


if __name__ == "__main__":
    main()
