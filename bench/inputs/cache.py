"""Keeps generated inputs under .toolchain/bench-cache/. Delete that directory after changing a generator."""

from __future__ import annotations

import functools
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Concatenate, ParamSpec

import onnx

from tools.oracle.tool import TOOLCHAIN
from tools.provision import log_progress

CACHE = TOOLCHAIN / "bench-cache"
Arguments = ParamSpec("Arguments")


def cached(make: Callable[Concatenate[Path, Arguments], onnx.ModelProto | None]) -> Callable[Arguments, Path]:
    """`make` fills a directory. The result is the path of the model that it returns, or else the directory."""

    @functools.wraps(make)
    def get_cached_path(*arguments: Arguments.args, **named: Arguments.kwargs) -> Path:
        directory = CACHE / "-".join(map(str, (make.__name__.removeprefix("generate_"), *arguments, *named.values())))
        if not directory.exists():
            log_progress(f"Generating {directory.name}")
            partial = directory.with_name(f"{directory.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            if (model := make(partial, *arguments, **named)) is not None:
                (partial / "model.onnx").write_bytes(model.SerializeToString())
            partial.rename(directory)
        return directory / "model.onnx" if (directory / "model.onnx").exists() else directory

    return get_cached_path
