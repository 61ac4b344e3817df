"""Batch inference with Ray Data: python classify_digits.py [ADDRESS]"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import ray

import ortolan

MODEL = Path(__file__).parents[1] / "digits/model.onnx"


class Classifier:
    """Ray unpickles the session in each worker, where it takes as many threads as the worker has cores."""

    def __init__(self, session: ortolan.InferenceSession) -> None:
        self.session = session

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        [probabilities] = self.session.run(None, {"image": batch["data"]})
        return batch | {"digit": probabilities.argmax(1)}


def classify(images: Any, workers: int, cores_each: int, classifier: type = Classifier) -> Any:
    # From bytes, the model travels with the session. From a path, every machine must have the file.
    session = ortolan.InferenceSession(MODEL.read_bytes())
    return ray.data.from_numpy(np.array_split(images, 8 * workers)).map_batches(
        classifier,
        fn_constructor_args=[session],
        batch_size=256,
        num_cpus=cores_each,
        compute=ray.data.ActorPoolStrategy(size=workers),
    )


if __name__ == "__main__":
    ray.init(sys.argv[1] if sys.argv[1:] else None)
    noise = np.random.default_rng(0).random((10_000, 1, 8, 8), np.float32)
    rows = classify(noise, workers=int(ray.cluster_resources()["CPU"]), cores_each=1).take_all()
    print("Images for each digit:", np.bincount([row["digit"] for row in rows], minlength=10))
