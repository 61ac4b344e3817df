"""Times Ortolan beside ONNX Runtime, and compares their answers.

The engines take turns, and the median ratio of the turns counts. Every ratio is peer / ours, so above 1 is better.
A workload whose answers differ counts as failed. In a quantized model, one rounding that goes the other way changes all
that follows. So there each engine is compared with float64, and ours must be about as close as the peer.
"""

import argparse
import json
import multiprocessing
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from engines import OPENVINO, Engine, end_engines
from ort_client import ROOT, Array, installed_peer, relative_error


@dataclass
class Result:
    workload: str
    milliseconds: float
    peer_milliseconds: float
    speed: float
    start: float
    memory: float
    error: float
    peer_error: float | None
    speed_over_openvino: float | None


def errors(folder: Path, ours: list[Array], theirs: list[Array]) -> tuple[float, float | None]:
    """Ours against the peer's answers, or both against those in float64."""
    tolerance = float((folder / "tolerance.txt").read_text())
    if (folder / "float64.npz").exists():
        exact = list(np.load(folder / "float64.npz").values())
        own, peer = (np.array(list(map(relative_error, x[-len(exact) :], exact))) for x in (ours, theirs))
        error, peer_error = float(own.max()), float(peer.max())
        # In a language model, a millionth's change of the input moves the worst output's error threefold.
        typical = statistics.geometric_mean((own + tolerance) / (peer + tolerance))
        if typical > 1.25 or error > 3 * peer_error + tolerance:
            raise RuntimeError(f"the answers are {error:.1e} from float64, and the peer's only {peer_error:.1e}")
        return error, peer_error
    error = max(relative_error(a, b) for a, b in zip(ours, theirs, strict=True))
    if error > tolerance:
        raise RuntimeError(f"the answers differ by {error:.1e}")
    return error, None


def race(folder: Path, libraries: list[Path], threads: int, turns: int) -> Result:
    starts = []
    for _ in range(2):  # whoever goes first pays for cold pages, so each starts twice and its better time counts
        end_engines()
        engines = [Engine(library, folder, threads) for library in libraries]
        starts.append([engine.first_answer for engine in engines])
    start = [min(column) for column in zip(*starts, strict=True)]
    passes = {engine: max(2, round(0.15 / (engine.ask(2) * engine.feeds))) for engine in engines}
    seconds: dict[Engine, list[float]] = {engine: [] for engine in engines}
    for turn in range(turns):
        for engine in engines[::-1] if turn % 2 else engines:
            seconds[engine].append(engine.ask(passes[engine]))
    ours, peer, *others = seconds.values()
    (memory, answers), (peer_memory, peer_answers) = (engine.ask(0) for engine in engines[:2])

    def ratio(theirs: list[float]) -> float:
        return statistics.median(b / a for a, b in zip(ours, theirs, strict=True))

    times = 1e3 * statistics.median(ours), 1e3 * statistics.median(peer)
    return Result(
        folder.name,
        *times,
        ratio(peer),
        start[1] / start[0],
        peer_memory / memory,
        *errors(folder, answers, peer_answers),
        ratio(others[0]) if others else None,
    )


def prepare(cache: Path, names: list[str]) -> list[Path]:
    import workloads

    return workloads.prepare(cache, names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        default=["float"],
        help="names, or the groups float, suite, further, assorted, language, trained and published",
    )
    parser.add_argument("--cache", type=Path, required=True, help="where the models are kept")
    parser.add_argument("--peer", type=Path, default=installed_peer(), help="the peer's library")
    parser.add_argument("--openvino", action="store_true", help="time OpenVINO too")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=8)
    parser.add_argument("--json", type=Path, help="write the results here")
    options = parser.parse_args()
    # In another process, so that the engines do not inherit PyTorch's memory and threads.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        folders = pool.submit(prepare, options.cache, options.workloads).result()
    libraries = [ROOT / "build/lib/libonnxruntime.so.1", options.peer] + [OPENVINO] * options.openvino

    print(f"Against {options.peer.name}, at {options.threads} thread(s)")
    print(
        f"{'workload':20}{'ours ms':>10}{'peer ms':>10}{'speed':>8}{'start':>8}{'memory':>8}{'error':>10}{'peer':>10}"
        + f"{'OpenVINO':>10}" * options.openvino
    )
    results = []
    for folder in folders:
        try:
            results.append(r := race(folder, libraries, options.threads, options.turns))
            third = f"{r.peer_error:10.1e}" if r.peer_error else " " * 10
            third += f"{r.speed_over_openvino:9.2f}x" if r.speed_over_openvino else ""
            print(
                f"{r.workload:20}{r.milliseconds:10.4g}{r.peer_milliseconds:10.4g}{r.speed:7.2f}x{r.start:7.2f}x{r.memory:7.2f}x{r.error:10.1e}{third}",
                flush=True,
            )
        except (RuntimeError, EOFError) as error:
            print(f"{folder.name:20}FAILED: {str(error) or 'the process died'}", flush=True)
        finally:
            end_engines()
    if results:
        means = (
            statistics.geometric_mean(getattr(r, field) for r in results) for field in ("speed", "start", "memory")
        )
        print(f"{'geometric mean':40}" + "".join(f"{mean:7.2f}x" for mean in means))
    if options.json:
        options.json.write_text(json.dumps([asdict(result) for result in results], indent=1))
    sys.exit(len(results) < len(folders))


if __name__ == "__main__":
    main()
