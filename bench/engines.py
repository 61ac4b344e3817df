"""Each engine runs in a process of its own, which is frozen except during its turn."""

import multiprocessing
import os
import re
import signal
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol

import numpy as np

import ort_client
from ort_client import Array, Feed, as_array

OPENVINO = Path("openvino")


class Runner(Protocol):
    def run(self, feed: Feed) -> list[Array]: ...

    def prepare(self, feeds: list[Feed]) -> None: ...

    def repeat(self, times: int) -> None: ...


class LibraryRunner:
    """Any library with ONNX Runtime's C API. The timed loop is compiled code."""

    def __init__(self, library: Path, model: Path, threads: int) -> None:
        self.session = ort_client.Session(ort_client.Runtime(library), model, threads)

    def run(self, feed: Feed) -> list[Array]:
        return self.session.run(feed)

    def prepare(self, feeds: list[Feed]) -> None:
        self.loop = ort_client.RunLoop(self.session, feeds)

    def repeat(self, times: int) -> None:
        self.loop.seconds(times)


class OpenVinoRunner:
    """Held to float32, and called through its Python API without copies."""

    def __init__(self, model: Path, threads: int) -> None:
        import openvino

        config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
        core = openvino.Core()
        network = core.read_model(model)
        feeds = load_feeds(model.parent)
        if len(feeds) == 1:  # it is faster with fixed shapes, so it gets them wherever they are fixed
            network.reshape({name: list(x.shape) for name, x in feeds[0].items()})
        self.request = core.compile_model(network, "CPU", config).create_infer_request()

    def run(self, feed: Feed) -> list[Array]:
        return list(self.request.infer(feed).to_tuple())

    def prepare(self, feeds: list[Feed]) -> None:
        self.feeds = feeds

    def repeat(self, times: int) -> None:
        for feed in self.feeds * times:
            self.request.infer(feed, share_inputs=True, share_outputs=True)


def load_feeds(folder: Path) -> list[Feed]:
    return [dict(np.load(folder / f"feed_{i}.npz")) for i in range(len(list(folder.glob("feed_*.npz"))))]


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def serve(pipe: Connection, library: Path, folder: Path, threads: int) -> None:
    """Loads one workload, then answers each number received with the seconds per run over that many passes."""
    try:
        feeds, model = load_feeds(folder), folder / "model.onnx"
        before, start = megabytes("VmRSS"), time.perf_counter()
        runner: Runner = (
            OpenVinoRunner(model, threads) if library == OPENVINO else LibraryRunner(library, model, threads)
        )
        runner.run(feeds[0])
        pipe.send((time.perf_counter() - start, len(feeds)))
        runner.prepare(feeds)
        while passes := pipe.recv():
            runner.repeat(1 + passes // 4)  # warms the caches after the other engine's turn
            start = time.perf_counter()
            runner.repeat(passes)
            pipe.send((time.perf_counter() - start) / passes / len(feeds))
        pipe.send((megabytes("VmHWM") - before, [as_array(x) for feed in feeds for x in runner.run(feed)]))
    except Exception as error:
        pipe.send(RuntimeError(str(error)))


class Engine:
    def __init__(self, library: Path, folder: Path, threads: int) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        # A forked process would start with the heap of this one, and seem to need less memory or more.
        self.process = multiprocessing.get_context("spawn").Process(
            target=serve, args=(theirs, library, folder, threads)
        )
        self.process.start()
        theirs.close()
        self.first_answer, self.feeds = self._receive()

    def _signal(self, number: int) -> None:
        assert self.process.pid
        os.kill(self.process.pid, number)

    def _receive(self) -> Any:
        if isinstance(reply := self.pipe.recv(), Exception):
            raise reply
        self._signal(signal.SIGSTOP)  # its spinning workers must not slow the other engine's turn
        return reply

    def ask(self, passes: int) -> Any:
        """The seconds per run, or for zero passes the peak megabytes and the answers."""
        self._signal(signal.SIGCONT)
        self.pipe.send(passes)
        return self._receive()


def end_engines() -> None:
    for process in multiprocessing.active_children():
        process.kill()
        process.join()
