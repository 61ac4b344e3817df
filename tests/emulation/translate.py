"""Builds the library and the kernel tests into build/translated/, with AVX-512 and VNNI kernels that run on AVX2.

qemu has neither. Clang compiles the kernels for their real targets, as far as its intermediate form. There, what
only those processors have is replaced by the models in instructions.c, and the back end splits the wide vectors.
"""

import json
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
OUT = BUILD / "translated"
CLANG = "clang-22"
PROBES = [
    f"_ZN7ortolan6engine{len(name)}{name}Ev" for name in ("cpu_has_avx512", "cpu_has_avx_vnni", "cpu_has_avx512_vnni")
]
ASSEMBLY = re.compile(
    r'(%\d+) = (?:tail )?call (\{ )?(<(\d+) x \w+>)[^"\n]* asm [^"\n]*"(?:\{vex\} )?(\w*)[^"]*", "[^"]*"\((.*)\).*'
)


def translated(code):
    declarations = set()

    def replace_assembly(found):
        result, is_pair, vector, lanes, instruction, arguments = found.groups()
        if not instruction:
            return f"{result} = freeze {arguments}"
        function = f"llvm.fma.v{lanes}f32" if instruction == "vfmadd231ps" else f"model_{instruction}_{lanes}"
        types = [vector, vector, *["ptr"] * ("ptr" in arguments), vector]
        declarations.add((function, f"declare {vector} @{function}({', '.join(types)})\n"))
        call = f"call {vector} @{function}({re.sub(r'elementtype[(].*?[)]', '', arguments)})"
        if not is_pair:
            return f"{result} = {call}"
        first = f"%sum{result[1:]}"
        return f"{first} = {call}\n{result} = insertvalue {{{vector}, {vector}}} poison, {vector} {first}, 0"

    code = ASSEMBLY.sub(replace_assembly, code)
    code += "".join(line for name, line in declarations if not re.search(rf"^declare .*@{name}\(", code, re.M))
    code = re.sub(
        r"(?:tail )?call <16 x i1> @llvm.x86.avx512.fpclass.ps.512\((.*?), i32 129\)",
        r"fcmp uno \1, zeroinitializer",
        code,
    )
    code = re.sub(r"@llvm\.x86\.avx512\.([\w.]+)", lambda found: "@model_" + found[1].replace(".", "_"), code)
    code = re.sub(r"^declare .*@model_.*", lambda found: found[0].replace(" immarg", ""), code, flags=re.M)
    return re.sub(r'"target-cpu"="[^"]*" "target-features"="[^"]*"', '"target-cpu"="haswell"', code)


def compile_for_avx2(name, arguments):
    command = [
        CLANG,
        os.environ["GCC_LIBRARY_FOR_CLANG"],
        *arguments,
        "-w",
        "-O1",
        "-fPIC",
        "-fno-vectorize",
        "-fno-slp-vectorize",
        "-S",
        "-emit-llvm",
        "-o-",
    ]
    code = translated(subprocess.check_output(command, cwd=BUILD, text=True))
    command = [CLANG, "-O1", "-fPIC", "-march=haswell", "-c", "-x", "ir", "-", "-o", OUT / f"{name}.o"]
    subprocess.run(command, input=code, text=True, check=True)
    return str(OUT / f"{name}.o")


def link(product, objects):
    """As the build does. Our objects come first, so the archive's own kernels stay out."""
    line = subprocess.check_output(["ninja", "-t", "commands", "-s", product], cwd=BUILD, text=True)
    compiler, *words = shlex.split(line.split("&&")[1])
    words[words.index("-o") + 1] = str(OUT / product)
    (OUT / product).parent.mkdir(exist_ok=True)
    wraps = [f"-Wl,--wrap={probe},--defsym=__wrap_{probe}=has_it" for probe in PROBES]
    subprocess.run([compiler, *objects, *wraps, *words], cwd=BUILD, check=True)


def main():
    OUT.mkdir(exist_ok=True)
    jobs = {"instructions": [HERE / "instructions.c", "-march=skylake-avx512", "-fno-strict-aliasing", "-fwrapv"]}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        if found := re.search(r"ORTOLAN_TARGET=(avx512\w*|\w+_vnni)", entry["command"]):
            words = shlex.split(entry["command"].split(" -o ")[0])[1:]
            jobs[f"{found[1]}_{Path(entry['file']).stem}"] = [*(w for w in words if "stringop" not in w), entry["file"]]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_for_avx2, jobs, jobs.values()))
    for product in ("bin/kernel_tests", "lib/libonnxruntime.so.1"):
        link(product, objects)
    (OUT / "lib/libortolan_images.so").write_bytes((BUILD / "lib/libortolan_images.so").read_bytes())


if __name__ == "__main__":
    main()
