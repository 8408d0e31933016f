"""Installs dist/ and the repository in every way that the docs name. `./dev wheel --check` runs this.

It needs a package index, and takes minutes. The tests `from_source` install the last commit.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import onnx
import onnxruntime
import pytest

from tools.oracle.tool import ROOT, TESTDATA, TOOLCHAIN

VERSION = (ROOT / "VERSION").read_text().strip()
WHEEL = ROOT / f"dist/onnx_dtypefix-{VERSION}-py3-none-manylinux_2_17_x86_64.whl"
ARCHIVE = ROOT / f"dist/onnx-dtypefix-{VERSION}-linux-x86_64.tar.gz"
FAULTY_MODEL = TESTDATA / "gemma-bfloat16-float32-constants.onnx"
GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so\.\d")


def run_command(*arguments, expect=0, cwd=None, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    process = subprocess.run(arguments, cwd=cwd, env=environment, capture_output=True, text=True)
    assert process.returncode == expect, process.stdout + process.stderr
    return process.stdout


def create_venv(directory, *requirements, **variables):
    run_command(sys.executable, "-m", "venv", "--without-pip", directory)
    run_command(
        sys.executable, "-m", "pip", "--python", directory / "bin/python", "install", *requirements, **variables
    )
    return directory


def assert_runs_standalone(program, install_root):
    """Asserts that `program` is an ELF file that repairs a model, and loads only glibc from outside `install_root`."""
    assert program.read_bytes().startswith(b"\x7fELF")
    loaded = re.findall(r"(\S+) => (\S+)", run_command("env", "-i", "LD_TRACE_LOADED_OBJECTS=1", program))
    assert "libstdc++.so.6" in dict(loaded)
    assert all(GLIBC.fullmatch(name) or Path(path).resolve().is_relative_to(install_root) for name, path in loaded), (
        loaded
    )
    assert run_command("env", "-i", program, "--version").split()[-1] == VERSION
    run_command("env", "-i", program, FAULTY_MODEL, "-o", install_root / "out.onnx")
    onnx.checker.check_model(install_root / "out.onnx", full_check=True)


def assert_api_runs(python, program, **variables):
    code = "import sys, onnx_dtypefix as d; print(d.find_program(), d.check(sys.argv[1]).findings[0].rule)"
    found_program, rule = run_command(python, "-c", code, FAULTY_MODEL, **variables).split()
    assert program.samefile(found_program) and rule == "constant-dtype"


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return create_venv(tmp_path_factory.mktemp("tools"), "auditwheel>=6,<7", "pipx>=1,<2", "uv<1") / "bin"


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    return create_venv(tmp_path_factory.mktemp("venv"), "--no-index", WHEEL)


def test_wheel_size_and_platform_tag(tools):
    assert WHEEL.stat().st_size < 15e6
    audit_report = " ".join(run_command(tools / "auditwheel", "show", WHEEL).split())
    assert 'consistent with the following platform tag: "manylinux_2_17_x86_64"' in audit_report


def test_wheel_has_licences_and_types_and_no_build_path():
    with zipfile.ZipFile(WHEEL) as wheel:
        names = wheel.namelist()
        paths = [bytes(directory) + b"/" for directory in (ROOT, TOOLCHAIN)]
        assert not [name for name in names if any(path in wheel.read(name) for path in paths)]
    licenses = [file.name for file in (ROOT / "licenses").iterdir()]
    assert {"LICENSE", "py.typed", "kernels.py", *licenses} <= {Path(name).name for name in names}


def test_venv_and_uninstall(tmp_path):
    venv = create_venv(tmp_path / "a directory", "--no-index", WHEEL)
    assert_runs_standalone(venv / "bin/onnx-dtypefix", tmp_path)
    run_command(sys.executable, "-m", "pip", "--python", venv / "bin/python", "uninstall", "--yes", "onnx-dtypefix")
    assert not [file for file in venv.rglob("*") if file.is_file() and "dtypefix" in str(file.relative_to(venv))]


def test_api_in_a_venv(venv):
    assert_api_runs(venv / "bin/python", venv / "bin/onnx-dtypefix")


def test_pip_user_install(tmp_path):
    run_command(sys.executable, "-m", "pip", "install", "--no-index", "--user", WHEEL, PYTHONUSERBASE=tmp_path)
    assert_runs_standalone(tmp_path / "bin/onnx-dtypefix", tmp_path)
    assert_api_runs(sys.executable, tmp_path / "bin/onnx-dtypefix", PYTHONUSERBASE=tmp_path)


def test_pip_target_install(tmp_path):
    run_command(sys.executable, "-m", "pip", "install", "--no-index", "--target", tmp_path, WHEEL)
    assert_runs_standalone(tmp_path / "bin/onnx-dtypefix", tmp_path)
    assert_api_runs(sys.executable, tmp_path / "bin/onnx-dtypefix", PYTHONPATH=tmp_path)


def test_pipx(tools, tmp_path):
    directories = {"PIPX_HOME": tmp_path / "pipx", "PIPX_BIN_DIR": tmp_path / "bin", "PIPX_MAN_DIR": tmp_path / "man"}
    run_command(tools / "pipx", "install", WHEEL, **directories, UV_CACHE_DIR=tmp_path / "cache")
    assert_runs_standalone(tmp_path / "bin/onnx-dtypefix", tmp_path)


def test_uv(tools, tmp_path):
    directories = {"UV_TOOL_DIR": tmp_path / "uv", "UV_TOOL_BIN_DIR": tmp_path / "bin"}
    run_command(
        tools / "uv", "tool", "install", "--no-cache", "--offline", "--python", sys.executable, WHEEL, **directories
    )
    assert_runs_standalone(tmp_path / "bin/onnx-dtypefix", tmp_path)


def test_archive_runs_through_a_symlink(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    [directory] = tmp_path.iterdir()
    (tmp_path / "link").symlink_to(directory / "bin/onnx-dtypefix")
    assert_runs_standalone(tmp_path / "link", tmp_path)
    assert (directory / "share/doc/onnx-dtypefix/licenses/libonnx.txt").exists()


def test_bundled_libraries_take_precedence_over_ld_library_path(venv, tmp_path):
    for name in ("libre2.so.11", "libstdc++.so.6", "libz.so.1"):
        (tmp_path / name).write_text("not a library")
    run_command(venv / "bin/onnx-dtypefix", "check", FAULTY_MODEL, expect=1, cwd=tmp_path, LD_LIBRARY_PATH=tmp_path)


@pytest.mark.parametrize("runtime", [onnxruntime.__path__[0], TOOLCHAIN / "build"], ids=["pypi", "conda"])
def test_verify_loads_the_users_runtime(venv, runtime, tmp_path):
    text = '<ir_version: 8, opset_import: ["" : 17]> g (float[4] x) => (float[4] y) { y = %s(x) }'
    for operator in ("Abs", "Neg"):
        onnx.save(onnx.parser.parse_model(text % operator), tmp_path / f"{operator}.onnx")
    verify = [venv / "bin/onnx-dtypefix", "verify", "--runtime", runtime, "Abs.onnx"]
    run_command(*verify, "Abs.onnx", cwd=tmp_path)
    run_command(*verify, "Neg.onnx", cwd=tmp_path, expect=1)


def test_a_git_url_from_source(tmp_path):
    venv = create_venv(tmp_path / "venv", "--no-cache-dir", f"git+file://{ROOT}", ONNX_DTYPEFIX_TOOLCHAIN=TOOLCHAIN)
    assert_runs_standalone(venv / "bin/onnx-dtypefix", tmp_path)
    assert_api_runs(venv / "bin/python", venv / "bin/onnx-dtypefix")


def test_pre_commit_from_source_blocks_a_faulty_model(tmp_path):
    run_command("git", "init", tmp_path)
    shutil.copy(FAULTY_MODEL, tmp_path)
    run_command("git", "add", FAULTY_MODEL.name, cwd=tmp_path)
    command = [sys.executable, "-m", "pre_commit", "try-repo", ROOT, "onnx-dtypefix"]
    directories = {"PRE_COMMIT_HOME": tmp_path / "home", "ONNX_DTYPEFIX_TOOLCHAIN": TOOLCHAIN}
    assert "error[constant-dtype]" in run_command(*command, cwd=tmp_path, expect=1, **directories)
