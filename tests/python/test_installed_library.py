"""What `cmake --install` gives to C++ and C programs."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "models/upscale/upscale3x.onnx"


def run(*command, **environment):
    result = subprocess.run(list(map(str, command)), env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_upscales(printed):
    size, mean = printed.split(", mean ")
    assert size == "48 x 48" and float(mean) == pytest.approx(0.5, abs=0.01)


@pytest.fixture(scope="module")
def library(program, tmp_path_factory):
    """Installed in one place and then moved, as packagers do."""
    if not (program.parent / "cmake_install.cmake").exists():
        pytest.skip("the module under test does not come from a CMake build folder")
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", program.parent, "--prefix", folder / "first")
    (path,) = (folder / "first").rename(folder / "prefix").rglob("libtindra.so")
    return path


def test_the_examples_build_with_the_cmake_package(library, tmp_path):
    run(
        "cmake",
        "-G",
        "Ninja",
        "-S",
        ROOT / "examples/embed",
        "-B",
        tmp_path,
        f"-Dtindra_DIR={library.parent}/cmake/tindra",
    )
    run("cmake", "--build", tmp_path)
    for name in ("upscale_cpp", "upscale_c"):
        assert_upscales(run(tmp_path / name, MODEL))
        failed = subprocess.run([tmp_path / name, "absent.onnx"], capture_output=True, text=True)
        assert failed.returncode == 1 and "absent.onnx" in failed.stderr


def test_the_c_example_builds_as_strict_c99_with_pkg_config(library, tmp_path):
    flags = run("pkg-config", "--cflags", "--libs", "tindra", PKG_CONFIG_PATH=str(library.parent / "pkgconfig")).split()
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    run("cc", *strict, ROOT / "examples/embed/upscale.c", "-o", tmp_path / "upscale", *flags)
    assert_upscales(run(tmp_path / "upscale", MODEL, LD_LIBRARY_PATH=str(library.parent)))


def test_only_public_symbols_are_exported(library):
    exported = run("nm", "--dynamic", "--defined-only", "--demangle", "--format=just-symbols", library).splitlines()
    declared = re.findall(r"TINDRA_API [^(]*\b(tindra_\w+)\(", (ROOT / "include/tindra/tindra.h").read_text())
    assert sorted(name for name in exported if name.startswith("tindra_")) == sorted(declared)
    public = r"tindra_|(.* for )?tindra::(Error|Session::|Tensor::|(name|size)_of\(|version\()"
    assert [name for name in exported if not re.match(public, name)] == []
