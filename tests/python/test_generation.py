"""The search operators against ONNX Runtime, with small language models whose logits depend on all of their state."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from support import Graph, assert_same, normal

WORDS, WIDTH, END, PAD, START = 24, 4, 5, 0, 1
FLOAT, INT32 = TensorProto.FLOAT, TensorProto.INT32


class Network(Graph):
    def __init__(self, random, prefix):
        super().__init__(17, prefix)
        self.random, self.results = random, []

    def take(self, name, element, *shape):
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def give(self, name, value, *shape):
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.results.append(helper.make_tensor_value_info(name, FLOAT, shape))

    def embed(self, ids):
        return self.Gather(normal(self.random, 40, WIDTH), ids)

    def give_logits(self, state, *context):
        for rows in context:
            state = self.Add(state, self.ReduceMean(rows, axes=[1]))
        self.give("logits", self.MatMul(self.Tanh(state), 2 * normal(self.random, WIDTH, WORDS)), "b", "s", WORDS)

    def masked(self, rows, mask):
        return self.Mul(rows, self.Unsqueeze(self.Cast(mask, to=FLOAT), [2]))


def decoder_only(random):
    g = Network(random, "d_")
    ids, positions, mask = (g.take(name, INT32, "b", None) for name in ("input_ids", "position_ids", "attention_mask"))
    past = g.take("past_0", FLOAT, 2, "b", 1, "p", WIDTH)
    state = g.Add(g.embed(ids), g.embed(positions))
    layer = g.Unsqueeze(state, [0, 2])
    present = g.Concat(past, g.Concat(layer, layer, axis=0), axis=3)
    g.give_logits(state, g.masked(g.Squeeze(g.Gather(present, 1), [1]), mask))
    g.give("present_0", present, 2, "b", 1, "t", WIDTH)
    return {"decoder": g.body(*g.results), "model_type": 0}


def encoder_and_decoder(random, is_speech, gives_logits):
    e, d = Network(random, "e_"), Network(random, "d_")
    if is_speech:
        hidden = e.Transpose(e.take("encoder_input_ids", FLOAT, "b", WIDTH, "f"), perm=[0, 2, 1])
    else:
        hidden = e.masked(
            e.embed(e.take("encoder_input_ids", INT32, "b", "f")), e.take("encoder_attention_mask", INT32, "b", "f")
        )
    if gives_logits:
        state = e.embed(e.take("decoder_input_ids", INT32, "b", "s"))
        e.give_logits(state, hidden)
        e.give("encoder_hidden_states", hidden, "b", "f", WIDTH)
        for kind in ("key", "value"):
            e.give(f"present_{kind}_self_0", e.Unsqueeze(state, [1]), "b", 1, "s", WIDTH)
    for kind in ("key", "value"):
        e.give(f"present_{kind}_cross_0", e.Unsqueeze(hidden, [1]), "b", 1, "f", WIDTH)

    state = d.embed(d.take("input_ids", INT32, "b", 1))
    mask = None if is_speech else d.take("encoder_attention_mask", INT32, "b", "f")
    past = [
        d.take(f"past_{kind}_{side}_0", FLOAT, "b", 1, side, WIDTH)
        for side in ("self", "cross")
        for kind in ("key", "value")
    ]
    present = [d.Concat(earlier, d.Unsqueeze(state, [1]), axis=2) for earlier in past[:2]]
    context = d.Squeeze(past[3], [1])
    d.give_logits(state, d.Squeeze(present[0], [1]), d.masked(context, mask) if mask else context)
    for kind, value in zip(("key", "value"), present, strict=True):
        d.give(f"present_{kind}_self_0", value, "b", 1, "t", WIDTH)
    return {
        "encoder": e.body(*e.results),
        "decoder": d.body(*d.results),
        "model_type": 1 + is_speech,
        "decoder_start_token_id": START,
    }


def prompts(random):
    tokens = random.integers(6, WORDS, (3, 4), np.int32)
    tokens[1, :2] = PAD
    return tokens


def rules(random):
    allowed = np.ones(WORDS, np.int32)
    allowed[random.integers(6, WORDS, 4)] = 0
    return [np.array([random.choice([1, 1.3])], np.float32), allowed, np.roll(np.tile(allowed, (3, 1)), 1, 1)]


def count(value):
    return np.array([value], np.int32)


def common_attributes(random):
    return {
        "eos_token_id": END,
        "pad_token_id": PAD,
        "no_repeat_ngram_size": int(random.integers(0, 4)),
        "domain": "com.microsoft",
    }


def test_greedy_search(engine, peer, random):
    for _ in range(15):
        g = Graph(17)
        inputs = [g.input(prompts(random)), count(random.integers(5, 20)), count(random.integers(1, 9)), *rules(random)]
        model = g.model(g.GreedySearch(*inputs, **decoder_only(random), **common_attributes(random)))
        [got], [wanted] = engine.load(model).run(g.feed), peer.load(model).run(g.feed)
        # Once all sequences have ended, the peer leaves the rest of its output unwritten.
        ended = np.flatnonzero((got != PAD).any(0))[-1] + 2
        assert_same(got[:, :ended], wanted[:, :ended], 0, 0)


@pytest.mark.parametrize(
    "kind", ["decoder only", "encoder with logits", "encoder alone", "speech", "speech with timestamps"]
)
def test_beam_search(engine, peer, random, kind):
    is_speech = kind.startswith("speech")
    for _ in range(15):
        g, beams = Graph(17), int(random.integers(1, 5))
        inputs = [
            g.input(normal(random, 3, WIDTH, 5) if is_speech else prompts(random)),
            count(random.integers(5, 16)),
            count(random.integers(1, 9)),
        ]
        inputs += [
            count(beams),
            count(random.integers(1, beams + 1)),
            np.array([random.uniform(0.5, 2)], np.float32),
            *rules(random),
        ]
        attributes = (
            decoder_only(random)
            if kind == "decoder only"
            else encoder_and_decoder(random, is_speech, kind != "encoder alone")
        )
        attributes |= common_attributes(random) | {"early_stopping": int(random.integers(0, 2))}
        if is_speech:
            inputs += [
                None,
                np.array([[START, 2]] * 3, np.int32),
                count("timestamps" in kind),
                None,
                None,
                np.array([0.8], np.float32),
            ]
            special = {
                "translate": 3,
                "transcribe": 2,
                "start_of_lm": 4,
                "no_timestamps": 15,
                "beginning_timestamp": 16,
            }
            attributes |= {f"{name}_token_id": token for name, token in special.items()}
        model = g.model(*(g.WhisperBeamSearch if is_speech else g.BeamSearch)(*inputs, outputs=2, **attributes))
        assert_same(engine.load(model).run(g.feed), peer.load(model).run(g.feed), 1e-4, 1e-4)
