import os
import signal
import sys
from pathlib import Path


def main() -> None:
    """Hands over to the command line, which is a program of its own."""
    program = Path(__file__).with_name("bin") / "ortolan"
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited
    os.execv(program, [str(program), *sys.argv[1:]])
