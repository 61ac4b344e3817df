"""Packages from PyPI, used as their own docs say. Each function sets one up, and returns one job for it.

`python applications.py NAME CACHE` does that job for each line that it reads, and answers with a line of JSON.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download, snapshot_download

Job = Callable[[], Any]
MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TEXTS = ["The ortolan is a small bunting.", "It breeds on dry farmland, and winters south of the Sahara."]
PASSAGES = [" ".join((TEXTS * 4)[i % 2 : 2 + i // 2]) for i in range(12)]


def made_once(folder: Path, make: Callable[[Path], object]) -> Path:
    if not folder.exists():
        unfinished = folder.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        make(unfinished)
        unfinished.rename(folder)
    return folder


def minilm_beside(repository: str, folder: Path) -> str:
    def make(new: Path) -> None:
        shutil.copytree(snapshot_download(repository, allow_patterns=["*.json", "*.txt"]), new)
        shutil.copy(hf_hub_download(MINILM, "onnx/model.onnx"), new)

    return str(made_once(folder, make))


def exported(repository: str, task: str, folder: Path) -> str:
    command = [sys.executable, "-m", "optimum.exporters.onnx", "--model", repository, "--task", task]
    return str(made_once(folder, lambda new: subprocess.check_call([*command, new])))


def build_for_genai(folder: Path) -> None:
    """Its builder needs newer packages than optimum takes."""
    options = "--model_name HuggingFaceTB/SmolLM2-135M-Instruct --precision int4 --execution_provider cpu"
    with tempfile.TemporaryDirectory() as packages:
        subprocess.check_call(
            [sys.executable, "-m", "pip", "install", "-q", "--target", packages, "transformers==5.17.0"]
        )
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", *options.split(), "--output", str(folder)]
        subprocess.check_call([*command, "--extra_options", "hf_token=false"], cwd=packages)


def sentence_transformers(folder: Path) -> Job:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(minilm_beside("sentence-transformers/all-MiniLM-L6-v2", folder), backend="onnx")
    return lambda: model.encode(PASSAGES).tolist()


def fastembed(folder: Path) -> Job:
    from fastembed import TextEmbedding

    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=minilm_beside(MINILM, folder))
    return lambda: [x.tolist() for text in TEXTS for x in model.query_embed(text)]


def reranking(folder: Path) -> Job:
    from sentence_transformers import CrossEncoder

    model = CrossEncoder(exported("cross-encoder/ms-marco-MiniLM-L6-v2", "text-classification", folder), backend="onnx")
    return lambda: model.predict([("Where does the ortolan winter?", text) for text in PASSAGES]).tolist()


def printed_page() -> Any:
    from PIL import Image, ImageDraw, ImageFont

    page = Image.new("RGB", (900, 160), "white")
    ImageDraw.Draw(page).text((20, 20), "\n".join(TEXTS), "black", ImageFont.load_default(28), spacing=30)
    return page


def rapidocr(_folder: Path) -> Job:
    from rapidocr import RapidOCR

    reader, page = RapidOCR(), np.array(printed_page())
    return lambda: list(reader(page).txts)


def magika(_folder: Path) -> Job:
    from magika import Magika

    model, files = Magika(), [Path(__file__).read_bytes(), json.dumps(PASSAGES).encode(), " ".join(PASSAGES).encode()]
    return lambda: [str(model.identify_bytes(content).output.label) for content in files]


def piper(_folder: Path) -> Job:
    from piper_tts import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json")))
    settings = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: next(iter(voice.synthesize(TEXTS[0], settings))).audio_float_array.tolist()  # noqa: PLW0108


def speech(folder: Path) -> Any:
    """At 16 kHz, between seconds of silence."""
    voiced = piper(folder)()
    places = np.arange(0, len(voiced), 22050 / 16000)
    return np.pad(np.interp(places, np.arange(len(voiced)), voiced), 16000).astype(np.float32)


def kokoro(folder: Path) -> Job:
    """With a made-up voice. Any rounding changes its noise, so only the length is compared."""
    from kokoro_onnx import Kokoro

    folder.mkdir(exist_ok=True)
    np.savez(folder / "voices.npz", own=0.1 * np.random.default_rng(0).standard_normal((510, 1, 256), np.float32))
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    model = Kokoro(path, str(folder / "voices.npz"))
    return lambda: [model.create(TEXTS[0], "own", trim=False)[0].size]


def silero_vad(folder: Path) -> Job:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    samples, model = torch.tensor(speech(folder)), load_silero_vad(onnx=True)
    return lambda: [[span["start"], span["end"]] for span in get_speech_timestamps(samples, model)]


def whisper(folder: Path) -> Job:
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import AutoProcessor

    path = exported("openai/whisper-tiny", "automatic-speech-recognition-with-past", folder)
    processor, sound = AutoProcessor.from_pretrained(path), speech(folder)
    model = ORTModelForSpeechSeq2Seq.from_pretrained(path)
    return lambda: processor.batch_decode(
        model.generate(**processor(sound, sampling_rate=16_000, return_tensors="pt"), language="en")
    )


def detr(folder: Path) -> Job:
    from optimum.onnxruntime import ORTModelForCustomTasks
    from transformers import AutoImageProcessor

    path = exported("facebook/detr-resnet-50", "object-detection", folder)
    processor, model = AutoImageProcessor.from_pretrained(path), ORTModelForCustomTasks.from_pretrained(path)
    picture = printed_page().resize((640, 480))
    return lambda: model(**processor(picture, return_tensors="np"))["pred_boxes"].tolist()  # noqa: PLW0108


def genai(folder: Path) -> Job:
    """Writes 64 tokens with 4-bit weights. Near ties make the texts differ, so only their length is compared."""
    import onnxruntime_genai

    model = onnxruntime_genai.Model(str(made_once(folder, build_for_genai)))
    prompt = onnxruntime_genai.Tokenizer(model).encode(" ".join(TEXTS))

    def generate() -> list[int]:
        parameters = onnxruntime_genai.GeneratorParams(model)
        parameters.set_search_options(min_length=len(prompt) + 64, max_length=len(prompt) + 64)
        generator = onnxruntime_genai.Generator(model, parameters)
        generator.append_tokens(prompt)
        while not generator.is_done():
            generator.generate_next_token()
        return [len(generator.get_sequence(0))]

    return generate


def scikit_learn(_folder: Path) -> Job:
    """Word weights and a logistic regression, for 200 texts."""
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    numbers = np.random.default_rng(0).zipf(1.3, (1200, 30)) % 5000
    texts = np.array([" ".join(f"Word{n}" for n in row) for row in numbers], object)
    labels = np.array(["finch", "lark", "wren"])[numbers.max(1) % 3]
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts[200:], labels[200:])
    model = to_onnx(
        pipeline, initial_types=[("text", StringTensorType([None, 1]))], options={TfidfVectorizer: {"locale": "C"}}
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda: [list(row.values()) for row in session.run(None, {"text": texts[:200, None]})[1]]


def main() -> None:
    # The packages' own messages must not mix with the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    runs: list[tuple[str, float]] = []

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def run(session: Any, *arguments: Any, **keywords: Any) -> Any:
            start = time.perf_counter()
            result = method(session, *arguments, **keywords)
            runs.append((type(session).__module__, time.perf_counter() - start))
            return result

        return run

    for method in ("run", "run_with_iobinding"):
        setattr(onnxruntime.InferenceSession, method, timed(getattr(onnxruntime.InferenceSession, method)))
    name, cache = sys.argv[1], Path(sys.argv[2]).absolute()
    cache.mkdir(parents=True, exist_ok=True)
    job = globals()[name](cache / name)
    for _ in sys.stdin:
        runs.clear()
        start = time.perf_counter()
        answer = {"result": job(), "seconds": time.perf_counter() - start}
        # A package that calls the C API shows no single runs.
        answer["model_seconds"] = sum(seconds for _, seconds in runs) or answer["seconds"]
        answer["engines"] = sorted({engine for engine, _ in runs})
        answer["has_theirs"] = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
