"""python applications.py NAME FOLDER uses a package as its own docs say, and writes the result to result.json."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download, snapshot_download

MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TEXTS = ["The ortolan is a small bunting.", "It breeds on dry farmland, and winters south of the Sahara."]


def sentence_transformers(folder):
    from sentence_transformers import SentenceTransformer

    shutil.copytree(
        snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=["*.json", "*.txt"]), folder / "m"
    )
    shutil.copy(hf_hub_download(MINILM, "onnx/model.onnx"), folder / "m")
    return SentenceTransformer(str(folder / "m"), backend="onnx").encode(TEXTS).tolist()


def fastembed(folder):
    from fastembed import TextEmbedding

    shutil.copytree(snapshot_download(MINILM, allow_patterns=["*.json"]), folder / "m")
    shutil.copy(hf_hub_download(MINILM, "onnx/model.onnx"), folder / "m")
    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=str(folder / "m"))
    return [x.tolist() for x in model.embed(TEXTS)]


def rapidocr(_folder):
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    page = Image.new("RGB", (900, 160), "white")
    ImageDraw.Draw(page).text((20, 20), "\n".join(TEXTS), "black", ImageFont.load_default(28), spacing=30)
    return list(RapidOCR()(np.array(page)).txts)


def speech():
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json")))
    [chunk] = voice.synthesize(TEXTS[0], SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return chunk.audio_float_array


def piper(_folder):
    return speech().tolist()


def silero_vad(_folder):
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    voiced = speech()
    samples = np.pad(np.interp(np.arange(0, len(voiced), 22050 / 16000), np.arange(len(voiced)), voiced), 16000)
    spans = get_speech_timestamps(torch.tensor(samples, dtype=torch.float32), load_silero_vad(onnx=True))
    return [[span["start"], span["end"]] for span in spans]


if __name__ == "__main__":
    folder, engines = Path(sys.argv[2]), set()
    plain_run = onnxruntime.InferenceSession.run
    onnxruntime.InferenceSession.run = lambda *a, **k: engines.add(type(a[0]).__module__) or plain_run(*a, **k)
    result = globals()[sys.argv[1]](folder)
    has_theirs = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
    (folder / "result.json").write_text(
        json.dumps({"result": result, "engines": sorted(engines), "has_theirs": has_theirs})
    )
