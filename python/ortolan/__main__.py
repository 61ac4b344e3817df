"""Runs a Python program with Ortolan in the place of onnxruntime.

python -m ortolan script.py [ARGS]
python -m ortolan -m module [ARGS]
"""

import os
import sys

from _ortolan_redirect import SWITCH

if __name__ == "__main__":
    if sys.argv[1:2] in ([], ["-h"], ["--help"]):
        print(__doc__)
        sys.exit(0 if sys.argv[1:] else 2)
    if not hasattr(sys, "_has_read_ortolan_pth"):
        sys.exit(
            "Python has not read ortolan.pth, so the program would run on ONNX Runtime. Install ortolan into the "
            "environment, not into a folder on PYTHONPATH, or begin the program with `import ortolan.as_onnxruntime`."
        )
    # A fresh interpreter, with the options of this one, finds the switch set.
    own_options = sys.orig_argv[1 : -len(sys.argv) - 1]
    os.execve(sys.executable, [sys.executable, *own_options, *sys.argv[1:]], os.environ | {SWITCH: "1"})
