"""Trains model.onnx, a small convolutional network for 8 by 8 digits with pixels from 0 to 1.

It needs torch, onnx and scikit-learn. The data are "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, CC BY 4.0), as scikit-learn ships them.
"""

from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16
    labels = torch.tensor(digits.target)
    held_out, training = torch.randperm(len(labels)).tensor_split([300])

    network = nn.Sequential(
        *(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(16 * 4 * 4, 10)),
    )
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(30):
        for batch in training[torch.randperm(len(training))].split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()

    right = int((network(images[held_out]).argmax(1) == labels[held_out]).sum())
    print(f"{right} of {len(held_out)} held-out digits are right")
    torch.onnx.export(
        nn.Sequential(network, nn.Softmax(1)).eval(),
        (images[:1],),
        Path(__file__).with_name("model.onnx"),
        dynamo=False,
        opset_version=17,
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
    )


if __name__ == "__main__":
    main()
