"""What a test sees of its process."""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import pytest

import ortolan

# Sanitizers hold on to freed memory, have threads of their own and dislike a fork.
unsanitized = pytest.mark.skipif("san.so" in os.environ.get("LD_PRELOAD", ""), reason="a sanitizer is loaded")


def load(model, threads=0, **config):
    options = ortolan.SessionOptions()
    options.intra_op_num_threads = threads
    for key, value in config.items():
        options.add_session_config_entry(f"ortolan.{key}", str(value))
    return ortolan.InferenceSession(model.SerializeToString() if hasattr(model, "graph") else model, options)


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def threads():
    return set(os.listdir("/proc/self/task"))


def comes_true(condition, meanwhile=lambda: None):
    """How soon is for the benchmarks to say."""
    for _ in range(600):
        if condition():
            return True
        meanwhile()
        time.sleep(0.05)
    return False


def in_new_process(function, *arguments):
    code = "import pickle, sys; function, arguments = pickle.load(sys.stdin.buffer); function(*arguments)"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run(
        [sys.executable, "-c", code],
        input=pickle.dumps((function, arguments)),
        env=environment,
        check=True,
        timeout=300,
    )
