"""Lets a trained language model write with both engines, and compares their greedy text."""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import transformers

import workloads
from engines import LibraryRunner, load_feeds
from ort_client import ROOT, Feed, Runtime, Session, installed_peer
from workloads.language import SMOLLM

LIBRARY = ROOT / "build/lib/libonnxruntime.so.1"
QUESTION = "Why do some birds migrate, and how do they find their way? Answer in detail."


def cut_to(feed: Feed, past: int) -> Feed:
    """A step with a shorter cache."""
    caches = {name: x[:, :, :past].copy() for name, x in feed.items() if name.startswith("past.")}
    return {**feed, **caches, "attention_mask": np.ones((1, past + 1), np.int64), "position_ids": np.array([[past]])}


def greedy(library: Path, folder: Path, prompt: list[int], count: int) -> list[int]:
    session = Session(Runtime(library), folder / "model.onnx", 2)
    feed, tokens, new = cut_to(load_feeds(folder)[0], 0), list(prompt), prompt
    for _ in range(count):
        places = np.arange(len(tokens))[None]
        feed = {
            **feed,
            "input_ids": np.array([new]),
            "attention_mask": np.ones_like(places),
            "position_ids": places[:, -len(new) :],
        }
        logits, *caches = session.run(feed)
        feed |= {name.replace("present", "past"): x for name, x in zip(session.outputs[1:], caches, strict=True)}
        tokens += (new := [int(logits[0, -1].argmax())])
    return tokens[len(prompt) :]


def cost_of_growth(folder: Path) -> float:
    """The time of 32 steps with growing caches, over that of the same steps with each shape repeated."""
    runner = LibraryRunner(LIBRARY, folder / "model.onnx", 2)
    longest = load_feeds(folder)[0]
    feeds = [cut_to(longest, past) for past in range(240, 272)]

    def seconds(feed: Feed) -> float:
        runner.prepare([feed])
        start = time.perf_counter()
        runner.repeat(1)
        return time.perf_counter() - start

    # Both runs of a pair read a cache that is cold.
    twins = [cut_to(longest, past) for past in range(240, 272)]
    return statistics.median(seconds(a) / seconds(b) for _ in range(10) for a, b in zip(feeds, twins, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="where the models are kept")
    floats, int4 = workloads.prepare(parser.parse_args().cache, ["smollm_float", "smollm_long"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    prompt = tokenizer.apply_chat_template([{"role": "user", "content": QUESTION}], add_generation_prompt=True)
    ours, theirs = (greedy(library, floats, prompt["input_ids"], 120) for library in (LIBRARY, installed_peer()))
    print(tokenizer.decode(ours))
    print("ONNX Runtime writes the same." if ours == theirs else f"ONNX Runtime writes:\n{tokenizer.decode(theirs)}")
    print(f"A step with a new shape takes {cost_of_growth(int4):.3f} times as long as its repeat.")
    sys.exit(ours != theirs)


if __name__ == "__main__":
    main()
