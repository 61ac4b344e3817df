"""Runs every formatter and static check. A file that passed clang-tidy is skipped until its input changes."""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]


def tracked(*patterns: str) -> list[str]:
    listed = subprocess.check_output(
        ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns], text=True
    )
    return [name for name in listed.splitlines() if Path(name).exists()]


def passes(*command: str) -> bool:
    return subprocess.run(command, check=False).returncode == 0


def fingerprint(entry: dict[str, str]) -> str:
    """Covers the command, the project's files that it reads, the checks and the tools, wherever the checkout is."""
    words = shlex.split(entry["command"])
    del words[words.index("-o") : words.index("-o") + 2]
    rule = subprocess.check_output([*words, "-MM"], cwd=entry["directory"], text=True)
    inputs = [Path(entry["directory"], name) for name in shlex.split(rule.replace("\\\n", " "))[1:]]
    settings = [ROOT / name for name in ("tools/requirements/lint.txt", *tracked("*.clang-tidy"))]
    digest = hashlib.sha256(entry["command"].replace(str(ROOT), "").replace(" -Werror", "").encode())
    for file in inputs + settings:
        digest.update(file.read_bytes())
    return digest.hexdigest()


def clang_tidy() -> bool:
    passed = Path(os.environ["ORTOLAN_CACHE"], "clang-tidy")
    passed.mkdir(exist_ok=True)
    sources = {str(ROOT / name) for name in tracked("*.cpp")}
    # The kernels are compiled once for each instruction set, and checked for one.
    commands = {
        e["file"]: e for e in json.loads((ROOT / "build/compile_commands.json").read_text()) if e["file"] in sources
    }

    def check(entry: dict[str, str]) -> bool:
        stamp = passed / fingerprint(entry)
        if stamp.exists():
            return True
        # The build's compiler judges warnings. Clang would also object to GCC's own library.
        flags = ["--extra-arg=-Wno-error", f"--extra-arg={os.environ['GCC_LIBRARY_FOR_CLANG']}"]
        command = ["clang-tidy", "--quiet", *flags, "-p", database, entry["file"]]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode == 0:
            stamp.touch()
        else:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(os.cpu_count()) as pool:
        for_clang = json.dumps(list(commands.values())).replace(" -mstringop-strategy=libcall", "")
        Path(database, "compile_commands.json").write_text(for_clang)
        results = list(pool.map(check, commands.values()))
    return all(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fix", action="store_true", help="reformat the files, and apply ruff's fixes")
    fix = parser.parse_args().fix
    results = {
        "clang-format": passes(
            "clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"]), *tracked("*.cpp", "*.h", "*.hpp")
        ),
        "ruff format": passes("ruff", "format", "--quiet", *([] if fix else ["--diff"])),
        "ruff check": passes("ruff", "check", "--quiet", *(["--fix"] if fix else [])),
        "mypy": passes("mypy", "--cache-dir", f"{os.environ['ORTOLAN_CACHE']}/mypy"),
        "layers": passes(sys.executable, "tools/check_layers.py"),
        "clang-tidy": clang_tidy(),
    }
    for name, is_clean in results.items():
        print(f"{name}: {'clean' if is_clean else 'FAILED'}")
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
