"""Threads, memory and the life of the process, under default settings."""

import ctypes
import os
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from ort_client import Runtime, Session
from support import LIBRARY, Graph

from .models import MODELS, bits, images, loop, numbers, swelling, text
from .process import comes_true, in_new_process, load, resident_megabytes, threads, unsanitized

pytestmark = unsanitized


def count_helpers(processors):
    os.sched_setaffinity(0, processors)
    (model, feed_of), before = text(), threads()
    sessions = [load(model) for _ in range(12)]
    for session in sessions:
        session.run(None, feed_of(300))
    helpers = threads() - before
    assert len(helpers) < len(processors)

    def switches():
        return [Path(f"/proc/self/task/{helper}/schedstat").read_text() for helper in helpers]

    def are_asleep():
        earlier = switches()
        time.sleep(0.3)
        return switches() == earlier

    assert comes_true(are_asleep)
    del sessions, session
    assert comes_true(lambda: threads() == before)


@pytest.mark.parametrize("count", [1, None])
def test_all_sessions_share_the_allowed_cores_and_their_helpers_sleep(count):
    in_new_process(count_helpers, sorted(os.sched_getaffinity(0))[:count])


def large_requests():
    yield swelling(), {"x0": np.array(64)}, {"x0": np.array(2**29)}

    # Large images make it derive a Winograd form of each filter.
    g = Graph()
    x = g.input(numbers(1, 256, 1, 1), [1, 256, None, None])
    for layer in range(12):
        x = g.Conv(x, numbers(256, 256, 3, 3) / (50 + layer), pads=[1] * 4)
    yield g.model(x), g.feed, {"x0": numbers(1, 256, 80, 80)}

    # Many small blocks come from the heap.
    g = Graph()
    x = g.input(numbers(1, 2000))
    yield (
        g.model(g.ConcatFromSequence(g.SplitToSequence(x), axis=0)),
        g.feed,
        {"x0": np.ones((20_000, 2000), np.float32)},
    )

    model, feed_of = loop()
    yield model, feed_of(0), feed_of(0) | {"x0": np.array(100_000)}


def give_memory_back(is_idle):
    for model, small, large in large_requests():
        session = load(model)
        session.run(None, small)
        before = resident_megabytes()
        session.run(None, large)
        meanwhile = (lambda: None) if is_idle else (lambda s=session, feed=small: s.run(None, feed))
        assert comes_true(lambda limit=before + 64: resident_megabytes() < limit, meanwhile), (
            before,
            resident_megabytes(),
        )


@pytest.mark.parametrize("is_idle", [True, False])
def test_memory_returns_after_a_large_request(is_idle):
    in_new_process(give_memory_back, is_idle)


def meet_many_shapes():
    session = load(images()[0])
    shapes = np.random.default_rng(0).permutation([(h, w) for h in range(1, 51) for w in range(1, 201)])
    for number, shape in enumerate(shapes):
        session.run(None, {"x0": np.ones((1, 3, *shape), np.float32)})
        if number == 1000:
            before = resident_megabytes()
    assert comes_true(lambda: resident_megabytes() < before + 8)


def test_ten_thousand_shapes_grow_no_cache():
    in_new_process(meet_many_shapes)


def fork_with_sessions():
    cases = [(load(model), feed_of(200)) for model, feed_of in (make() for make in MODELS)]
    cases.append((load(swelling(), 3), {"x0": np.array(2**26)}))
    wanted = [bits(session.run(None, feed)) for session, feed in cases]
    # Meanwhile another session is at work, on the same helpers.
    (model, feed_of), done = images(), threading.Event()
    other = load(model)

    def keep_busy():
        while not done.is_set():
            other.run(None, feed_of(200))

    threading.Thread(target=keep_busy, daemon=True).start()
    for _ in range(10):
        if (child := os.fork()) == 0:
            try:
                is_right = [bits(session.run(None, feed)) for session, feed in cases] == wanted
                cases.clear()
                os._exit(0 if is_right else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert [bits(session.run(None, feed)) for session, feed in cases] == wanted
    done.set()


def test_a_forked_child_runs_and_releases_inherited_sessions():
    in_new_process(fork_with_sessions)


def leave_with_live_sessions(library):
    system = ctypes.CDLL(None)
    session = Session(Runtime(library), swelling(), 3)
    session.run({"x0": np.array(2**27)})
    handle = ctypes.c_void_p(ctypes.CDLL(library)._handle)
    assert [system.dlclose(handle) for _ in range(2)] == [0, 0]
    before = resident_megabytes()
    assert comes_true(lambda: resident_megabytes() < before - 64)  # the janitor is still at work

    model, feed_of = loop()
    endless = load(model)
    threading.Thread(target=endless.run, args=(None, feed_of(300) | {"x0": np.array(2**62)}), daemon=True).start()
    time.sleep(0.1)
    system.exit(0)


def test_dlclose_and_exit_with_live_sessions(tmp_path):
    in_new_process(leave_with_live_sessions, Path(shutil.copy(LIBRARY, tmp_path)))
