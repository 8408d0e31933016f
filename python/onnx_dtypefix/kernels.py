"""Writes the kernels of the installed ONNX Runtime as a table for `onnx-dtypefix --target FILE`.

It needs only onnxruntime, so it can be copied to the machine that runs the models.
"""

# mypy: disable-error-code="import-untyped"

from __future__ import annotations

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
_UNBOUNDED_VERSION = 2**31 - 1
_MAX_PROBED_VERSION = 200
_CPU = "CPU"
_PROVIDER_SUFFIX = "ExecutionProvider"

Operator = tuple[str, str]  # Domain and name.


@dataclass(frozen=True)
class Registration:
    provider: str
    domain: str
    name: str
    versions: tuple[int, int]
    types: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Release:
    version: str
    max_ir_version: int
    max_opsets: Mapping[str, int]
    schema_versions: Mapping[Operator, Sequence[int]]


def get_schema_versions(schemas: Iterable[Any]) -> dict[Operator, list[int]]:
    versions = defaultdict(list)
    for schema in schemas:
        versions[schema.domain, schema.name].append(schema.since_version)
    return dict(versions)


def _format_opsets(kernel: Registration, versions: Sequence[int]) -> str | None:
    """The model opsets that select the kernel. The runtime takes an open range to mean its start alone."""
    first, end = kernel.versions
    last = first if end == _UNBOUNDED_VERSION else end
    matched = [version for version in versions if first <= version <= last]
    if not matched:
        return None
    later = [version for version in versions if version > last]
    return f"{min(matched)}-{min(later) - 1}" if later else f"{min(matched)}+"


def _format_constraints(types: Mapping[str, Sequence[str]]) -> str:
    text = ";".join(f"{key}={'|'.join(sorted(types[key]))}" for key in sorted(types))
    return re.sub(r"\btensor\((\w+)\)", r"\1", text).replace(" ", "")


def format_target_table(release: Release, providers: Sequence[str], kernels: Iterable[Registration]) -> str:
    rows = [
        f"@format\t{FORMAT_VERSION}",
        f"@runtime\tONNX Runtime {release.version}",
        "\t".join(["@providers", *providers]),
        f"@ir\t{release.max_ir_version}",
        *(f"@opset\t{domain or 'ai.onnx'}\t{version}" for domain, version in release.max_opsets.items()),
    ]
    for kernel in kernels:
        opsets = _format_opsets(kernel, release.schema_versions.get((kernel.domain, kernel.name), []))
        if opsets and kernel.provider in providers:
            columns = [
                kernel.domain or "ai.onnx",
                kernel.name,
                opsets,
                kernel.provider,
                _format_constraints(kernel.types),
            ]
            rows.append("\t".join(columns).rstrip())
    return _join_sorted_lines(rows)


def _format_parameters(parameters: Iterable[Any]) -> str:
    return ";".join(
        f"{each.name}:{each.typeStr}" + (("*" if each.isHomogeneous else "~") if each.option.name == "Variadic" else "")
        for each in parameters
    )


def format_signature_table(schemas: Iterable[Any], onnx_versions: Mapping[Operator, Sequence[int]]) -> str:
    """The schemas that `onnx_versions` lacks, in the form that the tool builds in."""
    rows = []
    for schema in schemas:
        if schema.deprecated or schema.since_version in onnx_versions.get((schema.domain, schema.name), []):
            continue
        allowed = ";".join(
            f"{each.type_param_str}={'|'.join(each.allowed_type_strs)}" for each in schema.type_constraints
        )
        operator = [schema.domain, schema.name, str(schema.since_version), ""]
        rows.append(
            "\t".join([*operator, _format_parameters(schema.inputs), _format_parameters(schema.outputs), allowed])
        )
    return _join_sorted_lines(rows)


def _join_sorted_lines(rows: Iterable[str]) -> str:
    return "".join(f"{row}\n" for row in sorted(set(rows)))


def _encode_field(number: int, value: int | bytes) -> bytes:
    """One protobuf field, with a number or a length below 2**14. The onnx package may not be installed."""
    size = value if isinstance(value, int) else len(value)
    varint = bytes([size]) if size < 128 else bytes([size % 128 + 128, size // 128])
    return bytes([number << 3]) + varint if isinstance(value, int) else bytes([number << 3 | 2]) + varint + value


def _encode_probe_model(ir_version: int, opsets: Mapping[str, int]) -> bytes:
    """y = Identity(x), for float32 tensors."""
    float_type = _encode_field(2, _encode_field(1, _encode_field(1, 1)))
    node = _encode_field(1, b"x") + _encode_field(2, b"y") + _encode_field(4, b"Identity")
    interface = _encode_field(11, _encode_field(1, b"x") + float_type) + _encode_field(
        12, _encode_field(1, b"y") + float_type
    )
    imports = (
        _encode_field(8, _encode_field(1, name.encode()) + _encode_field(2, version))
        for name, version in opsets.items()
    )
    return (
        _encode_field(1, ir_version)
        + _encode_field(7, _encode_field(1, node) + _encode_field(2, b"probe") + interface)
        + b"".join(imports)
    )


def _find_max_version(min_version: int, encode_model: Callable[[int], bytes]) -> int:
    """The highest version that loads. A release may list schemas for an opset that it then rejects."""
    import onnxruntime

    for version in range(min_version, _MAX_PROBED_VERSION):
        try:
            onnxruntime.InferenceSession(
                encode_model(version), providers=[_CPU + _PROVIDER_SUFFIX], enable_fallback=False
            )
        except Exception:  # ONNX Runtime's exceptions share no narrower base.
            if version == min_version:
                raise
            return version - 1
    return _MAX_PROBED_VERSION


def _get_installed_release(schemas: Iterable[Any]) -> Release:
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    opsets = {"": _find_max_version(7, lambda version: _encode_probe_model(4, {"": version}))}
    opsets["ai.onnx.ml"] = _find_max_version(1, lambda version: _encode_probe_model(4, {"": 7, "ai.onnx.ml": version}))
    opsets["com.microsoft"] = _find_max_version(
        1, lambda version: _encode_probe_model(4, {"": 7, "com.microsoft": version})
    )
    max_ir_version = _find_max_version(4, lambda version: _encode_probe_model(version, {"": 7}))
    return Release(onnxruntime.__version__, max_ir_version, opsets, get_schema_versions(schemas))


def _select_providers(requested: Sequence[str], kernels: Iterable[Registration]) -> list[str]:
    providers_by_key = {kernel.provider.lower(): kernel.provider for kernel in kernels}
    selected = []
    for name in requested:
        key = name.lower().removesuffix(_PROVIDER_SUFFIX.lower())
        if key not in providers_by_key:
            choices = ", ".join(sorted(providers_by_key.values()))
            raise ValueError(f"this installation lists no kernels for '{name}'; choose from {choices}")
        selected.append(providers_by_key[key])
    return list(dict.fromkeys(selected))


def _get_plugin_kernels(library: Path) -> list[Any]:
    """The kernel definitions of the providers that a plugin library adds."""
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as state

    previous_providers = {device.ep_name for device in onnxruntime.get_ep_devices()}
    try:
        onnxruntime.register_execution_provider_library(library.stem, str(library.resolve()))
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base.
        raise ValueError(f"cannot load the plugin {library}: {error}") from error
    providers = {device.ep_name for device in onnxruntime.get_ep_devices()} - previous_providers
    if not providers:
        raise ValueError(f"the plugin {library} found no device")
    return [kernel for provider in providers for kernel in state.get_registered_ep_kernel_defs(provider)]


def _generate_table(options: argparse.Namespace) -> str:
    from onnxruntime.capi import onnxruntime_pybind11_state as state

    schemas = state.get_all_operator_schema()
    if options.signatures:
        import onnx

        return format_signature_table(schemas, get_schema_versions(onnx.defs.get_all_schemas_with_history()))
    definitions = list(state.get_all_opkernel_def())
    for library in options.plugin:
        definitions += _get_plugin_kernels(library)
    kernels = [
        Registration(
            each.provider.removesuffix(_PROVIDER_SUFFIX),
            each.domain,
            each.op_name,
            each.version_range,
            each.type_constraints,
        )
        for each in definitions
    ]
    requested = options.provider if options.provider and options.no_fallback else [*options.provider, _CPU]
    return format_target_table(_get_installed_release(schemas), _select_providers(requested, kernels), kernels)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m onnx_dtypefix.kernels", description=__doc__)
    table_kind = parser.add_mutually_exclusive_group()
    table_kind.add_argument(
        "--provider",
        action="append",
        default=[],
        metavar="NAME",
        help="such as CUDA or Dml; repeat it in order of preference (CPU comes last)",
    )
    table_kind.add_argument(
        "--signatures",
        action="store_true",
        help="write the signatures of the operators that the onnx package lacks instead (this needs onnx)",
    )
    parser.add_argument(
        "--plugin",
        action="append",
        type=Path,
        default=[],
        metavar="LIBRARY",
        help="first register this provider library, such as that of onnxruntime-ep-webgpu",
    )
    parser.add_argument("--no-fallback", action="store_true", help="leave out the CPU, as disable_cpu_ep_fallback does")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: standard output")
    options = parser.parse_args(arguments)
    try:
        table = _generate_table(options).encode()
        if options.output:
            options.output.write_bytes(table)
        else:
            sys.stdout.buffer.write(table)
    except ModuleNotFoundError as error:
        parser.exit(2, f"error: {error.name} is not installed; use the Python that runs your models\n")
    except (OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
