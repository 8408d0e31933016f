"""The sets of small models on which our verdicts are compared with a runtime."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tools.oracle import retyping, runtime
from tools.oracle.onnx_test_models import list_node_tests
from tools.targets import fusion_graphs, reference

# ONNX Runtime rejects a newer model whatever its types, which would inflate the agreement.
_MAX_OPSET = 28
_BINDING_TYPES = {
    *runtime.FLOATS,
    onnx.TensorProto.BOOL,
    *(onnx.TensorProto.DataType.Value(f"{sign}INT{width}") for sign in ("", "U") for width in (8, 16, 32, 64)),
}


@dataclass(frozen=True)
class Case:
    path: Path
    group: str  # The operator or optimizer under test.
    node_count: int
    test_directory: Path | None = None  # Of the operator test that it was made from.
    original_path: Path | None = None  # The model that it is the repair of.

    @property
    def tolerance(self) -> float:
        """That of float16 also applies to float32, which the CUDA provider multiplies in TF32."""
        return runtime.TOLERANCE["bfloat16" if "bfloat16" in self.path.name else "float16"]

    def load_feeds(self) -> runtime.Feeds | None:
        """In the types of the model's inputs. None if the interface has a type that the bindings cannot pass."""
        model = onnx.load(self.path)
        if not all(
            value.type.tensor_type.elem_type in _BINDING_TYPES for value in (*model.graph.input, *model.graph.output)
        ):
            return None
        feeds = load_test_feeds(self.test_directory) if self.test_directory else _create_signed_feeds(model)
        return feeds and reference.convert_feeds(model, feeds)


def _create_signed_feeds(model: onnx.ModelProto) -> runtime.Feeds:
    """Seeded values with a magnitude from 1 to 4, so that none truncates to zero."""
    random = np.random.default_rng(0)
    shapes = {value.name: runtime.resolve_input_shape(value, {"N": 3}) for value in model.graph.input}
    return {name: random.uniform(1, 4, shape) * random.choice([-1, 1], shape) for name, shape in shapes.items()}


def load_test_feeds(test_directory: Path) -> runtime.Feeds | None:
    """The inputs of an operator test, or None if an input or output is not a tensor."""
    graph = onnx.load(test_directory / "model.onnx").graph
    if not all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output)):
        return None
    return {
        value.name: numpy_helper.to_array(onnx.load_tensor(test_directory / f"input_{index}.pb"))
        for index, value in enumerate(graph.input)
    }


def write_operator_cases(directory: Path, name_filters: Sequence[str]) -> Iterator[Case]:
    """ONNX's operator tests that hold a float32, retyped to each of `retyping.TYPES`."""
    for test in list_node_tests():
        name = test.parent.name.removeprefix("test_")
        if name_filters and not any(each in name for each in name_filters):
            continue
        original = onnx.load(test)
        if retyping.get_opset_version(original) > _MAX_OPSET:
            continue
        nodes = original.graph.node
        group = nodes[0].op_type if len(nodes) == 1 else f"{name.split('_')[0]} (graph)"
        for type_name, element_type in retyping.TYPES.items():
            model, path = retyping.retype_model(original, element_type), directory / f"{name}.{type_name}.onnx"
            if model != original:
                onnx.save(model, path)
                yield Case(path, group, len(nodes), test.parent)


def write_fusion_cases(directory: Path, name_filters: Sequence[str]) -> Iterator[Case]:
    templates = [name for name in fusion_graphs.TEMPLATES if any(each in name for each in name_filters or [""])]
    for case in fusion_graphs.list_cases(templates):
        model, path = fusion_graphs.build_model(case), directory / f"{case}.onnx"
        onnx.save(model, path)
        yield Case(path, case.template, len(model.graph.node))


def write_subgraph_cases(directory: Path, name_filters: Sequence[str]) -> Iterator[Case]:
    """The fusion cases inside an If, with their weights in the outer graph and in the branch."""
    for case in write_fusion_cases(directory, name_filters):
        for scope in ("outer", "inner"):
            path = case.path.with_suffix(f".{scope}.onnx")
            onnx.save(fusion_graphs.wrap_in_branch(onnx.load(case.path), moves_weights=scope == "inner"), path)
            yield replace(case, path=path)
        case.path.unlink()


SUITES = {"operators": write_operator_cases, "fusions": write_fusion_cases, "subgraphs": write_subgraph_cases}
