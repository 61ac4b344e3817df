"""Programs that were built for ONNX Runtime, and the installed package."""

import os
import shutil
import subprocess

import pytest

from ort_client import ROOT
from support import BUILD, official_release

MODEL = ROOT / "examples/digits/model.onnx"
ORTOLAN = BUILD / "bin/ortolan"


def output(*command, **variables):
    return subprocess.check_output(command, text=True, env=os.environ | variables)


def compile_c(folder, name, source, *flags):
    subprocess.run(
        ["cc", "-x", "c", "-", "-x", "none", "-o", folder / name, *flags], input=source, text=True, check=True
    )
    return folder / name


@pytest.fixture(scope="module", params=["1.16.0", "1.24.2"])
def client(request, tmp_path_factory):
    """The program, and the same with the folder of its ONNX Runtime built in."""
    release, folder = official_release(request.param), tmp_path_factory.mktemp("client")
    headers = next(release.glob("include/**/onnxruntime_cxx_api.h")).parent
    output(
        "c++",
        "-std=c++20",
        "-w",
        "-c",
        ROOT / "tests/clients/official_client.cpp",
        "-I",
        headers,
        "-o",
        folder / "client.o",
    )
    link = ["c++", folder / "client.o", "-L", release / "lib", "-lonnxruntime", "-Wl,--allow-shlib-undefined", "-o"]
    output(*link, folder / "plain")
    output(*link, folder / "bundling", f"-Wl,--disable-new-dtags,-rpath,{release}/lib")
    assert f"OrtGetApiBase@VERS_{request.param}" in output("nm", "-D", folder / "plain")
    return folder


def test_a_linked_program_runs_from_the_library_path(client):
    assert output(client / "plain", MODEL, LD_LIBRARY_PATH=BUILD / "lib").startswith("Ortolan")


def test_exec_wins_over_a_bundled_copy(client):
    assert output(ORTOLAN, "exec", "--", client / "bundling", MODEL).startswith("Ortolan")
    assert output(ORTOLAN, "exec", "--", "sh", "-c", '"$0" "$1"', client / "plain", MODEL).startswith("Ortolan")


def test_exec_serves_absolute_paths_wheel_names_and_two_releases_in_one_process(tmp_path):
    user = "void* OrtGetApiBase(void); void* base(void) { return OrtGetApiBase(); }"
    users = []
    for name, release in [("libonnxruntime.so.1.8.1", "1.8.1"), ("libonnxruntime-0a1b2c3d.so.1.17.3", "1.17.3")]:
        (tmp_path / "map").write_text(f"VERS_{release} {{ global: *; }};")
        flags = ["-shared", f"-Wl,-soname,{name},--version-script,{tmp_path}/map"]
        other = compile_c(tmp_path, name, "void* OrtGetApiBase(void) { return 0; }", *flags)
        users.append(
            compile_c(tmp_path, f"user{release}.so", user, "-shared", "-fPIC", other, f"-Wl,-rpath,{tmp_path}")
        )
    unrelated = compile_c(tmp_path, "libonnxruntime_providers_shared.so", "void* base(void) { return 0; }", "-shared")
    opener = """#include <dlfcn.h>
        #include <stdio.h>
        int main(int count, char** words) {
          for (int i = 1; i < count; i += 2)
            printf("%p ", ((void* (*)(void))dlsym(dlopen(words[i], RTLD_NOW), words[i + 1]))());
        }"""
    program = [
        compile_c(tmp_path, "opener", opener),
        users[0],
        "base",
        users[1],
        "base",
        other,
        "OrtGetApiBase",
        unrelated,
        "base",
    ]
    assert output(*program).split() == ["(nil)"] * 4
    *redirected, untouched = output(ORTOLAN, "exec", "--", *program).split()
    assert len(set(redirected)) == 1
    assert redirected[0] != untouched == "(nil)"


def test_exec_passes_on_arguments_and_the_exit_status():
    assert output(ORTOLAN, "exec", "--", "printf", "%s|", "--help", "a b", "", "--") == "--help|a b||--|"
    assert subprocess.run([ORTOLAN, "exec", "--", "sh", "-c", "exit 7"], check=False).returncode == 7
    absent = subprocess.run([ORTOLAN, "exec", "--", "absent-program"], capture_output=True, text=True, check=False)
    assert (absent.returncode, absent.stderr) == (
        1,
        "ortolan: cannot run 'absent-program': No such file or directory\n",
    )


def test_the_installed_package_is_found_and_stays_out_of_the_way(client, tmp_path):
    output("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved here")
    assert {file.parent.name for file in prefix.rglob("libonnxruntime*")} == {"ortolan"}
    assert output(prefix / "bin/ortolan", "exec", "--", client / "bundling", MODEL).startswith("Ortolan")
    if "1.16" not in output("nm", "-D", client / "plain"):
        return
    shutil.copy(ROOT / "examples/digits/classify_digit.cpp", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 4.4)
        project(user CXX)
        find_package(ortolan 0.1 REQUIRED)
        add_executable(user classify_digit.cpp)
        target_link_libraries(user PRIVATE ortolan::ortolan)"""
    )
    output("cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", tmp_path / "build")
    assert "This is a 7" in output(tmp_path / "build/user", MODEL)
