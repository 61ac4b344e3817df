"""main.py MODULE FOLDER prints that module's result, and the engines that the process has loaded."""

import importlib
import json
import re
import sys
from pathlib import Path

result = importlib.import_module(sys.argv[1]).run(sys.argv[2])
engines = set(re.findall(r"/\S*/libonnxruntime\.so\S*", Path("/proc/self/maps").read_text()))
print(json.dumps({"result": result, "engines": sorted(engines)}))
