"""The same bits, whatever else goes on. ORTOLAN_SOAK_MINUTES=N keeps the callers at it, and watches the memory."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ortolan
from ortolan.errors import Error

from .models import MODELS, bits, images
from .process import load, resident_megabytes

CALLERS, SIZES = 8, 300


@pytest.mark.parametrize("make", MODELS)
def test_any_number_of_threads(make):
    model, feed_of = make()
    sessions = [load(model, threads) for threads in (1, 2, 5, 16, 64)]
    for size in (0, 24, 121, 299):
        first, *others = (bits(session.run(None, feed_of(size))) for session in sessions)
        assert others == [first] * 4


def test_any_number_of_threads_around_an_infinity():
    model, feed_of = images()
    feed = feed_of(299)
    feed["x0"][0, 1, 20, 30] = np.inf
    first, *others = (load(model, threads).run(None, feed)[1] for threads in (1, 2, 5, 16))
    assert 0 < np.count_nonzero(~np.isfinite(first)) <= 32 * 6 * 6
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_callers_on_shared_and_separate_sessions_with_errors_and_cancellations():
    cases = [make() for make in MODELS]
    shared, alone = ([load(model, threads) for model, _ in cases] for threads in (4, 1))
    digests, memory = {}, []

    def call(caller):
        random = np.random.default_rng([caller, len(memory)])
        for _ in range(25):
            which, size, mishap = random.integers(len(cases)), int(random.integers(SIZES)), random.integers(10)
            model, feed_of = cases[which]
            session = (
                shared[which]
                if random.random() < 0.7
                else load(model, random.choice([0, 3]), memory_limit_bytes=2**20 if mishap == 0 else -1)
            )
            feed, options = feed_of(size), ortolan.RunOptions()
            if mishap == 1:
                feed = {name: x + 99 if x.dtype == np.int64 and x.ndim else x[..., None] for name, x in feed.items()}
            elif mishap == 2:
                options.add_run_config_entry("ortolan.time_limit_ms", "1")
            elif mishap == 3:
                threading.Timer(random.random() / 500, setattr, (options, "terminate", True)).start()
            try:
                digest = hash(tuple(bits(session.run(None, feed, options))))
            except Error:
                assert mishap <= 3
                continue
            if (which, size) not in digests:
                digests[which, size] = hash(tuple(bits(alone[which].run(None, feed))))
            assert digest == digests[which, size]

    end = time.monotonic() + 60 * float(os.environ.get("ORTOLAN_SOAK_MINUTES", "0"))
    with ThreadPoolExecutor(CALLERS) as pool:
        while not memory or time.monotonic() < end:
            list(pool.map(call, range(CALLERS)))
            memory.append(resident_megabytes())
    assert len(digests) > 100
    if len(memory) >= 100:
        fifths = [round(np.median(part)) for part in np.array_split(memory, 5)]
        print(f"{len(memory) * CALLERS * 25} requests; resident megabytes in each fifth: {fifths}")
        assert fifths[-1] <= fifths[1] + 16
