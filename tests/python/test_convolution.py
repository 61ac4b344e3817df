import numpy as np
import pytest

from ort_client import OrtError
from support import Graph, normal


def windows(x, kernel, strides, dilations, pads, fill=0.0):
    """For each tap: its index, and what it reads for every output."""
    rank = len(kernel)
    padded = np.pad(
        x.astype(np.float64), [(0, 0)] * 2 + list(zip(pads[:rank], pads[rank:], strict=True)), constant_values=fill
    )
    room = [n - (k - 1) * d for n, k, d in zip(padded.shape[2:], kernel, dilations, strict=True)]
    for tap in np.ndindex(*kernel):
        yield (
            tap,
            padded[
                (..., *(slice(t * d, t * d + n, s) for t, d, n, s in zip(tap, dilations, room, strides, strict=True)))
            ],
        )


def by_channel(values, rank):
    return values.reshape(-1, *[1] * rank)


def convolve(x, w, b, strides, dilations, pads, group):
    y = by_channel(b, x.ndim - 2).astype(np.float64)
    for tap, seen in windows(x, w.shape[2:], strides, dilations, pads):
        parts = zip(np.split(seen, group, 1), np.split(w[(..., *tap)], group), strict=True)
        y = y + np.concatenate([np.moveaxis(np.tensordot(part, matrix, (1, 1)), -1, 1) for part, matrix in parts], 1)
    return y


def random_window(random):
    rank = int(random.choice([1, 2, 2, 3]))
    kernel = random.choice([1, 2, 3, 3, 5, 7] if rank < 3 else [1, 2, 3], rank).tolist()
    attributes = {
        "strides": random.choice([1, 1, 2, 3], rank).tolist(),
        "dilations": random.choice([1, 1, 1, 2, 3], rank).tolist(),
        "pads": random.integers(0, 4, 2 * rank).tolist(),
    }
    size = [
        (k - 1) * d + int(random.integers(1, [70, 16, 5][rank - 1]))
        for k, d in zip(kernel, attributes["dilations"], strict=True)
    ]
    return kernel, size, attributes


def with_random_epilogue(g, random, y, expected):
    if random.random() < 0.4:
        residual = normal(random, *expected.shape)
        y, expected = g.Add(y, g.Neg(g.input(residual))), expected - residual
    if random.random() < 0.4:
        y, expected = g.Clip(y, -1.0, 2.0), expected.clip(-1, 2)
    if random.random() < 0.4:
        slope = by_channel(normal(random, expected.shape[1]), expected.ndim - 2)
        y, expected = g.PRelu(y, slope), np.where(expected < 0, expected * slope, expected)
    return y, expected


def test_conv(each_engine, random):
    for _ in range(160):
        kernel, size, attributes = random_window(random)
        group, inputs, outputs = [
            (1, 3, 20),
            (1, 17, 5),
            (1, 32, 70),
            (3, 4, 9),
            (5, 1, 1),
            (37, 1, 1),
            (4, 1, 2),
            (1, 1, 1),
            (9, 2, 2),
            (5, 4, 4),
            (3, 8, 8),
            (2, 24, 24),
        ][random.integers(12)]
        x = normal(random, random.integers(1, 4), group * inputs, *size)
        w, b = normal(random, group * outputs, inputs, *kernel) / 3, normal(random, group * outputs)
        g = Graph()
        y = g.Conv(g.input(x), g.input(w) if random.random() < 0.2 else w, b, group=group, **attributes)
        y, expected = with_random_epilogue(g, random, y, convolve(x, w, b, group=group, **attributes))
        each_engine.check(g, y, expected=[expected])


@pytest.mark.parametrize(
    ("method", "kernel", "size", "channels"),
    [
        ("F(4x4, 3x3)", [3, 3], [30, 27], (67, 83)),
        ("F(4x4, 3x3)", [3, 3], [24, 24], (512, 128)),
        ("F(2x2, 3x3)", [3, 3], [2, 150], (128, 130)),
        ("F(2x2, 5x5)", [5, 5], [21, 19], (64, 64)),
        ("F(4, 3)", [3], [901], (128, 144)),
        ("F(4, 4)", [7], [503], (100, 96)),
        ("F(4, 4)", [11], [1002], (64, 75)),
    ],
)
def test_winograd(each_engine, random, method, kernel, size, channels):
    for dilation in (1, 2, 3):
        attributes = {
            "strides": [1] * len(size),
            "dilations": [dilation] * len(size),
            "pads": [k // 2 * dilation for k in kernel] * 2,
        }
        # Activations after a ReLU are far from centred, which is the hard case for the transforms.
        x, w, b = (
            abs(normal(random, 2, channels[0], *size)),
            normal(random, *channels[::-1], *kernel) / 30,
            normal(random, channels[1]),
        )
        g = Graph()
        y = g.Conv(g.input(x), w, b, **attributes)
        assert dilation > 1 or f"Conv, Winograd {method}" in each_engine.steps(g, y)
        y, expected = with_random_epilogue(g, random, y, convolve(x, w, b, group=1, **attributes))
        each_engine.check(g, y, expected=[expected])


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_winograd_keeps_a_non_finite_input_to_its_windows(engine, random, poison):
    x, w, b = normal(random, 1, 64, 30, 30), normal(random, 64, 64, 3, 3), normal(random, 64)
    x[0, 5, 13, 17] = poison
    g = Graph()
    y = g.Conv(g.input(x), w, b)
    assert "Winograd" in engine.steps(g, y)[-1]
    np.testing.assert_allclose(engine.run(g, y)[0], convolve(x, w, b, [1, 1], [1, 1], [0] * 4, 1), atol=1e-3)


def test_conv_transpose(each_engine, random):
    for _ in range(80):
        kernel, size, attributes = random_window(random)
        rank, (strides, dilations, pads) = len(kernel), attributes.values()
        group, inputs, outputs = [(1, 3, 20), (1, 17, 5), (2, 16, 33), (5, 1, 1)][random.integers(4)]
        extra = [int(random.integers(s)) for s in strides]
        x = normal(random, random.integers(1, 3), group * inputs, *(n + 6 for n in size))
        w, b = normal(random, group * inputs, outputs, *kernel) / 3, normal(random, group * outputs)
        spans = [(n - 1) * s + 1 for n, s in zip(x.shape[2:], strides, strict=True)]
        full = np.zeros(
            (len(x), len(b), *(n + (k - 1) * d + e for n, k, d, e in zip(spans, kernel, dilations, extra, strict=True)))
        )
        for tap in np.ndindex(*kernel):
            parts = zip(np.split(x.astype(np.float64), group, 1), np.split(w[(..., *tap)], group), strict=True)
            reached = (slice(t * d, t * d + n, s) for t, d, n, s in zip(tap, dilations, spans, strides, strict=True))
            full[(..., *reached)] += np.concatenate(
                [np.moveaxis(np.tensordot(part, matrix, (1, 0)), -1, 1) for part, matrix in parts], 1
            )
        kept = full[(..., *(slice(pads[i], full.shape[2 + i] - pads[rank + i]) for i in range(rank)))]
        g = Graph()
        y = g.ConvTranspose(
            g.input(x), g.input(w) if random.random() < 0.2 else w, b, group=group, output_padding=extra, **attributes
        )
        y, expected = with_random_epilogue(g, random, y, kept + by_channel(b, rank))
        each_engine.check(g, y, expected=[expected])


def test_pools(each_engine, random):
    for _ in range(80):
        kernel, size, attributes = random_window(random)
        attributes["pads"] = [min(pad, k - 1) for pad, k in zip(attributes["pads"], kernel * 2, strict=True)]
        # Lines of 16 pixels or more are pooled as they lie.
        size = [*size[:-1], size[-1] + random.choice([0, 0, 16, 700 // len(size) ** 2])]
        x = normal(random, 2, random.choice([1, 3, 8, 21]), *(n + 2 for n in size))
        seen = np.stack([values for _, values in windows(x, kernel, **attributes, fill=np.nan)])
        g = Graph()
        name, attributes["kernel_shape"] = g.input(x), kernel
        outputs = [
            g.MaxPool(name, **attributes),
            *(g.AveragePool(name, count_include_pad=flag, **attributes) for flag in (0, 1)),
        ]
        values, indices = g.MaxPool(name, outputs=2, **attributes)
        outputs += [values, g.Gather(g.Reshape(name, [-1]), indices)]
        largest = np.nanmax(seen, 0)
        each_engine.check(
            g, *outputs, expected=[largest, np.nanmean(seen, 0), np.nan_to_num(seen).mean(0), largest, largest]
        )


@pytest.mark.parametrize("middle", ["depthwise", "MaxPool", "AveragePool"])
def test_layers_run_in_bands(each_engine, random, middle):
    for size in (130, 101, 9):
        stride, dilation, width, kernel = (int(random.choice(values)) for values in ([1, 2], [1, 2], [1, 3], [3, 5]))
        window = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [kernel // 2, 1, 2, kernel // 2]}
        plain = {"strides": [1, 1], "dilations": [1, 1], "pads": [0] * 4, "group": 1}
        x, g = normal(random, 2, 3, size + 2, size), Graph()
        w, b = normal(random, 40, 3, width, width), normal(random, 40)
        y, expected = g.Tanh(g.Conv(g.input(x), w, b)), np.tanh(convolve(x, w, b, **plain))
        if middle == "depthwise":
            w = normal(random, 40, 1, kernel, kernel)
            y, expected = g.Conv(y, w, b, group=40, **window), convolve(expected, w, b, group=40, **window)
            y, expected = (
                g.Mul(g.Relu(y), g.fixed_input(scale := normal(random, 2, 40, 1, 1))),
                expected.clip(0) * scale,
            )
        else:
            seen = np.stack([values for _, values in windows(expected, [kernel] * 2, **window, fill=np.nan)])
            y = getattr(g, middle)(y, kernel_shape=[kernel] * 2, **window)
            expected = (np.nanmax if middle == "MaxPool" else np.nanmean)(seen, 0)
        if size != 101:
            w, b = normal(random, 11, 40, 1, 1), normal(random, 11)
            y, expected = with_random_epilogue(g, random, g.Conv(y, w, b), convolve(expected, w, b, **plain))
        assert ("LayerChain" if size == 9 else "LayerChain, in bands") in each_engine.steps(g, y)
        each_engine.check(g, y, expected=[expected])


def test_same_padding_counts_dilation(engine):
    g = Graph()
    y = g.Conv(
        g.input(np.ones((1, 1, 5), np.float32)), np.ones((1, 1, 3), np.float32), auto_pad="SAME_UPPER", dilations=[2]
    )
    engine.check(g, y, expected=[np.array([[[2.0, 2, 3, 2, 2]]])])


def test_empty_batches_and_channels(engine, random):
    for images, channels in ((0, 3), (2, 0)):
        g, b = Graph(), normal(random, 4)
        y = g.Conv(g.input(normal(random, images, channels, 5, 5)), normal(random, 4, channels, 3, 3), b)
        engine.check(g, y, expected=[np.zeros((images, 4, 3, 3)) + by_channel(b, 2)])


@pytest.mark.parametrize(
    ("shape", "attributes", "message"),
    [
        ((1, 2, 5, 5), {}, "the input has 2 channels"),
        ((1, 3, 2, 5), {}, "too small for a kernel"),
        ((1, 3, 5), {}, "needs an input of rank 4"),
        ((1, 3, 5, 5), {"strides": [0, 1]}, "strides is"),
        ((1, 3, 5, 5), {"pads": [1]}, "must have 4 entries"),
        ((1, 3, 5, 5), {"kernel_shape": [2, 2]}, "but the weights have"),
    ],
)
def test_bad_geometry_names_the_node(engine, random, shape, attributes, message):
    g = Graph()
    y = g.Conv(g.input(normal(random, *shape)), normal(random, 4, 3, 3, 3), name="stem", **attributes)
    with pytest.raises(OrtError, match=f"Conv node 'stem': .*{message}"):
        engine.run(g, y)
