"""Optimization changes no answer. ORTOLAN_TEST_GRAPHS=N tries more graphs."""

import os
from collections import defaultdict

import numpy as np

from near_misses import random_model
from ort_client import OrtError


def distance(got, wanted):
    """The largest, as a share of the largest value. Infinite if what is not finite differs."""
    finite = np.isfinite(wanted)
    if got.shape != wanted.shape or not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
        return np.inf
    a, b = got[finite].astype(np.float64), wanted[finite].astype(np.float64)
    return np.nan_to_num(abs(a - b), nan=np.inf).max(initial=0) / abs(b).max(initial=1)


def rounding_noise(session, feed, wanted, random):
    """A slip can divide by nearly nothing. Then the last bits of the inputs matter as much as any rewrite."""

    def shaken(x):
        return np.asarray(x * np.float32(1 + 3e-7 * random.standard_normal(x.shape))) if x.dtype == np.float32 else x

    return max(max(map(distance, session.run({name: shaken(x) for name, x in feed.items()}), wanted)) for _ in range(8))


def test_optimized_and_unoptimized_runs_agree(engine, random):
    count, outcomes = int(os.environ.get("ORTOLAN_TEST_GRAPHS", "1500")), defaultdict(list)
    while sum(len(seeds) for kind, seeds in outcomes.items() if kind != "invalid") < count:
        seed = int(random.integers(2**62))
        model, feed = random_model(np.random.default_rng(seed))
        try:
            plain = engine.load(model, 1, optimize=False)
            wanted = plain.run(feed)
        except OrtError:
            outcomes["invalid"].append(seed)
            assert len(outcomes["invalid"]) < count / 10
            continue
        worst = max(map(distance, engine.load(model, 1).run(feed), wanted))
        if worst <= 1e-4:
            outcomes["same"].append(seed)
        elif worst <= 10 * rounding_noise(plain, feed, wanted, np.random.default_rng(seed)):
            outcomes["ill-conditioned"].append(seed)
        else:
            outcomes["different"].append(seed)
    print({kind: len(seeds) for kind, seeds in outcomes.items()})
    assert outcomes["different"] == []
    assert len(outcomes["same"]) > 0.997 * count
