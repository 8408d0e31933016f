"""The PEP 517 backend: scikit-build-core, with the toolchain that `./dev` uses."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import build_sdist

__all__ = ["build_sdist", "build_wheel", "prepare_metadata_for_build_wheel"]

Settings = dict[str, list[str] | str]

# The glibc of the sysroot in environment.yml.
WHEEL_SETTINGS: Settings = {"wheel.tags": ["py3-none-manylinux_2_17_x86_64"], "wheel.platlib": "true"}
# These configure another compiler, and would invalidate the wheel's platform tag.
IGNORED_VARIABLES = {"CMAKE_ARGS", "CXXFLAGS", "LDFLAGS", "CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"}


def _select_toolchain_directory() -> None:
    """pip and pre-commit delete their clones, so only a checkout that has a toolchain keeps it there."""
    if not Path(".toolchain").exists():
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        os.environ.setdefault("ONNX_DTYPEFIX_TOOLCHAIN", str(cache / "onnx-dtypefix/toolchain"))


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings | None = None) -> str:
    settings: Settings = {**WHEEL_SETTINGS, **(config_settings or {}), "wheel.cmake": "false"}
    return str(build.prepare_metadata_for_build_wheel(metadata_directory, settings))


def build_wheel(
    wheel_directory: str, config_settings: Settings | None = None, metadata_directory: str | None = None
) -> str:
    if (platform.system(), platform.machine(), platform.libc_ver()[0]) != ("Linux", "x86_64", "glibc"):
        sys.exit("error: onnx-dtypefix builds only on x86-64 Linux with glibc; use a container or WSL")
    _select_toolchain_directory()
    from tools.provision import ROOT, get_cmake_settings, get_process_environment, provision

    prefix = provision("build")
    environment = {
        name: value for name, value in get_process_environment(prefix).items() if name not in IGNORED_VARIABLES
    }
    os.environ.clear()
    os.environ.update(environment, CMAKE_EXECUTABLE=str(prefix / "bin/cmake"), CMAKE_GENERATOR="Ninja")
    # The CMake cache of an earlier build may name another toolchain. ccache still has the objects.
    shutil.rmtree(ROOT / "build-wheel", ignore_errors=True)
    settings: Settings = {f"cmake.define.{name}": value for name, value in get_cmake_settings(prefix).items()}
    settings |= {"cmake.define.DTYPEFIX_TOOLCHAIN": str(prefix), **WHEEL_SETTINGS, **(config_settings or {})}
    return str(build.build_wheel(wheel_directory, settings, metadata_directory))
