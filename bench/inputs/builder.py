"""Writes graphs of decoder layers, named as torch.onnx.export names them."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = helper.make_opsetid("", 20)
LAYER_NODES = 50  # In half precision. A float32 layer lacks the six casts.
HEADS = 8


@dataclass(frozen=True)
class Faults:
    """A layer has three sites for each kind of fault. Each pattern repeats over those sites."""

    float32_constants: Sequence[bool] = (False,)
    missing_casts: Sequence[bool] = (False,)


HEALTHY = Faults()


class Builder:
    """Adds nodes to `scope`, which a caller may point at a subgraph or a function."""

    def __init__(self, dtype: int = TensorProto.FLOAT16, width: int = 64, faults: Faults = HEALTHY) -> None:
        self.model = onnx.ModelProto(ir_version=10, opset_import=[OPSET], producer_name="bench")
        self.graph = self.model.graph
        self.graph.name = "main"
        self.scope: onnx.GraphProto | onnx.FunctionProto = self.graph
        self.dtype, self.width = dtype, width
        self.data_file: Path | None = None  # Where matrices go, if not inline.
        self.sparse = False  # Leaves holes in the data file, which read as zeros.
        self.distinct_layers: int | None = None  # Later layers share the matrices of these.
        self.constant_is_float32 = itertools.cycle(faults.float32_constants)
        self._cast_is_missing = itertools.cycle(faults.missing_casts)
        self._serial = itertools.count()
        self._matrices: set[str] = set()
        self._noise = np.random.default_rng(0).normal(0, 0.02, 1 << 16)
        self.graph.input.append(self.declare_hidden_state("x"))

    def declare_hidden_state(self, name: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, self.dtype, ["batch", "sequence", self.width])

    def add_node(self, module: str, op_type: str, *inputs: str, **attributes: Any) -> str:  # noqa: ANN401
        name = f"/{module.replace('.', '/').replace('layers/', 'layers.')}/{op_type}_{next(self._serial)}"
        node = self.scope.node.add(name=name, op_type=op_type, input=inputs, output=[f"{name}_output_0"])
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        return f"{name}_output_0"

    def make_random_bytes(self, count: int, dtype: int) -> bytes:
        start = next(self._serial) % (len(self._noise) // 2)
        block = self._noise[start : start + count].astype(helper.tensor_dtype_to_np_dtype(dtype))
        return (block if len(block) == count else np.resize(block, count)).tobytes()

    def add_vector(self, name: str, dtype: int) -> str:
        self.graph.initializer.add(
            name=name, data_type=dtype, dims=[self.width], raw_data=self.make_random_bytes(self.width, dtype)
        )
        return name

    def add_shared_inputs(self) -> None:
        """Adds the mask and the shape constants that every layer reads."""
        self.graph.input.append(helper.make_tensor_value_info("mask", self.dtype, ["batch", 1, "sequence", "sequence"]))
        for name, numbers in {"last_axis": [-1], "split": [0, 0, HEADS, -1], "merged": [0, 0, self.width]}.items():
            self.graph.initializer.append(numpy_helper.from_array(np.array(numbers, np.int64), name))

    def add_layer(self, index: int, x: str) -> str:
        module = f"model.layers.{index}"
        attended = self._add_attention(index, self._add_norm(f"{module}.input_layernorm", x))
        x = self.add_node(module, "Add", x, attended)
        normed = self._add_norm(f"{module}.post_attention_layernorm", x)
        gate, up = (self.add_linear(index, f"mlp.{name}_proj", normed) for name in ("gate", "up"))
        gate = self.add_node(f"{module}.mlp", "Mul", gate, self.add_node(f"{module}.mlp", "Sigmoid", gate))
        return self.add_node(
            module, "Add", x, self.add_linear(index, "mlp.down_proj", self.add_node(f"{module}.mlp", "Mul", gate, up))
        )

    def finish(self, output: str) -> onnx.ModelProto:
        self.graph.output.append(self.declare_hidden_state(output))
        return self.model

    def add_linear(self, index: int, path: str, x: str) -> str:
        name = f"model.layers.{index % (self.distinct_layers or index + 1)}.{path}.weight"
        if name not in self._matrices:
            self._matrices.add(name)
            tensor = self.graph.initializer.add(name=name, data_type=self.dtype, dims=[self.width, self.width])
            if self.data_file:
                self._store_externally(tensor, self.data_file)
            else:
                tensor.raw_data = self.make_random_bytes(self.width**2, self.dtype)
        return self.add_node(f"model.layers.{index}.{path}", "MatMul", x, name)

    def _store_externally(self, tensor: TensorProto, path: Path) -> None:
        length = self.width**2 * helper.tensor_dtype_to_np_dtype(self.dtype).itemsize
        with path.open("ab") as file:
            offset = file.tell()
            if self.sparse:
                os.truncate(path, offset + length)
            else:
                file.write(self.make_random_bytes(self.width**2, self.dtype))
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": path.name, "offset": offset, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))

    def _add_constant(self, module: str, number: float, dtype: int) -> str:
        raw = np.array(number, helper.tensor_dtype_to_np_dtype(dtype)).tobytes()
        return self.add_node(module, "Constant", value=TensorProto(data_type=dtype, raw_data=raw))

    def _add_literal(self, module: str, number: float) -> str:
        return self._add_constant(module, number, TensorProto.FLOAT if next(self.constant_is_float32) else self.dtype)

    def _widen(self, module: str, x: str) -> str:
        return x if self.dtype == TensorProto.FLOAT else self.add_node(module, "Cast", x, to=TensorProto.FLOAT)

    def _narrow(self, module: str, x: str) -> str:
        if self.dtype == TensorProto.FLOAT or next(self._cast_is_missing):
            return x
        return self.add_node(module, "Cast", x, to=self.dtype)

    def _add_norm(self, module: str, x: str) -> str:
        x = self._widen(module, x)
        mean = self.add_node(module, "ReduceMean", self.add_node(module, "Mul", x, x), "last_axis", keepdims=1)
        root = self.add_node(
            module, "Sqrt", self.add_node(module, "Add", mean, self._add_constant(module, 1e-6, TensorProto.FLOAT))
        )
        unit = self._narrow(module, self.add_node(module, "Div", x, root))
        gain = self.add_node(
            module, "Add", self.add_vector(f"{module}.weight", self.dtype), self._add_literal(module, 1)
        )
        return self.add_node(module, "Mul", unit, gain)

    def _add_attention(self, index: int, x: str) -> str:
        module = f"model.layers.{index}.self_attn"

        def split_heads(name: str, order: list[int]) -> str:
            split = self.add_node(
                module, "Reshape", self.add_linear(index, f"self_attn.{name}_proj", x), "split", allowzero=0
            )
            return self.add_node(module, "Transpose", split, perm=order)

        scores = self.add_node(module, "MatMul", split_heads("q", [0, 2, 1, 3]), split_heads("k", [0, 2, 3, 1]))
        scores = self.add_node(
            module, "Add", self.add_node(module, "Mul", scores, self._add_literal(module, 0.125)), "mask"
        )
        probabilities = self._narrow(module, self.add_node(module, "Softmax", self._widen(module, scores), axis=-1))
        mixed = self.add_node(module, "MatMul", probabilities, split_heads("v", [0, 2, 1, 3]))
        merged = self.add_node(
            module, "Reshape", self.add_node(module, "Transpose", mixed, perm=[0, 2, 1, 3]), "merged", allowzero=0
        )
        return self.add_linear(index, "self_attn.o_proj", merged)
