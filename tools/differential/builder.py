"""Builds ONNX graphs from Python expressions."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tools.oracle.runtime import Array, Feeds
from tools.oracle.true_rounding import HEAVY_OPERATORS

# The shape of the float32 activation that every layer reads and writes.
ROWS, WIDTH = 8, 64
FUNCTION_DOMAIN = "local"
# At least the element count of any operand of a heavy operator.
NOISE_INPUT_SIZE = 10_000
NOISE_INPUT_STEM = "noise"
# The heavy operators whose operands all have the type of the result.
_AUTOCAST_OPERATORS = ("MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose")


class HeavyMode(enum.Enum):
    """How the heavy operators of a graph compute. The other operators compute in float32."""

    FLOAT32 = enum.auto()
    AUTOCAST = enum.auto()  # In float16, between Casts, with float16 weights.
    PERTURBED = enum.auto()  # In float32, with the operands and the result multiplied by noise inputs.


@dataclass(frozen=True)
class Tensor:
    builder: GraphBuilder
    name: str

    # Makes `array * tensor` call __rmul__.
    __array_ufunc__ = None

    def __add__(self, other: Operand) -> Tensor:
        return self.builder.Add(self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return self.builder.Add(other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return self.builder.Sub(self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return self.builder.Sub(other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return self.builder.Mul(self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return self.builder.Mul(other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return self.builder.Div(self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return self.builder.Div(other, self)

    def __matmul__(self, other: Operand) -> Tensor:
        return self.builder.MatMul(self, other)

    def __neg__(self) -> Tensor:
        return self.builder.Neg(self)

    def reshape(self, *shape: int) -> Tensor:
        return self.builder.Reshape(self, shape)

    def transpose(self, *permutation: int) -> Tensor:
        return self.builder.Transpose(self, perm=permutation)

    def slice(self, start: int, end: int, axis: int = -1) -> Tensor:
        return self.builder.Slice(self, [start], [end], [axis])

    def to_float(self) -> Tensor:
        return self.builder.Cast(self, to=TensorProto.FLOAT)

    def to_int64(self) -> Tensor:
        return self.builder.Cast(self, to=TensorProto.INT64)


# Anything but a Tensor becomes a constant: float32 from floats, int64 from ints. None is an omitted input.
Operand = Tensor | Array | np.generic | float | Sequence[float] | None


@dataclass
class _Scope:
    accepts_initializers: bool
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    initializers: list[TensorProto] = field(default_factory=list)
    value_info: list[onnx.ValueInfoProto] = field(default_factory=list)


def _convert_to_array(value: Operand) -> Array:
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


class GraphBuilder:
    """`builder.Relu(x)` appends a Relu node to the current scope, and returns its output."""

    def __init__(self, opset: int, uses_initializers: bool, heavy_mode: HeavyMode) -> None:
        self.opset = opset
        self.generator = np.random.default_rng(0)
        self.name_prefix = ""
        self.feeds: Feeds = {}
        self._heavy_mode = heavy_mode
        self._scopes = [_Scope(uses_initializers)]
        self._functions: list[onnx.FunctionProto] = []
        self._domains = {"": opset}
        self._counter = itertools.count()

    def __getattr__(self, op_type: str) -> Callable[..., Tensor]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return lambda *operands, **attributes: self.add_node(op_type, operands, **attributes)[0]

    def _create_tensor(self, stem: str) -> Tensor:
        return Tensor(self, f"{self.name_prefix}{stem.lower()}_{next(self._counter)}")

    def draw_normal(self, *shape: int, scale: float = 1.0, mean: float = 0.0) -> Array:
        return self.generator.normal(mean, scale, shape).astype(np.float32)

    def draw_uniform(self, low: float, high: float, *shape: int) -> Array:
        return self.generator.uniform(low, high, shape).astype(np.float32)

    def draw_integers(self, low: int, high: int, *shape: int) -> Array:
        return self.generator.integers(low, high, shape)

    def draw_weight(self, input_width: int = WIDTH, output_width: int = WIDTH, gain: float = 1.0) -> Array:
        """A matrix that multiplies the standard deviation of its input by `gain`."""
        return self.draw_normal(input_width, output_width, scale=gain / input_width**0.5)

    def draw_choice(self, *options: float) -> float:
        return options[self.generator.integers(len(options))]

    def add_input(self, sample: Operand, stem: str = "input") -> Tensor:
        """A new input of the main graph, with the type and shape of `sample`."""
        tensor = Tensor(self, f"{stem}_{len(self.feeds)}")
        self.feeds[tensor.name] = _convert_to_array(sample)
        return tensor

    def add_constant(self, value: Operand) -> Tensor:
        tensor = self._create_tensor("c")
        proto, scope = numpy_helper.from_array(_convert_to_array(value), tensor.name), self._scopes[-1]
        if scope.accepts_initializers:
            scope.initializers.append(proto)
        else:
            scope.nodes.append(helper.make_node("Constant", [], [tensor.name], value=proto))
        return tensor

    def declare_float(self, tensor: Tensor, *shape: int) -> Tensor:
        """Adds value_info, which onnx cannot infer after a com.microsoft operator."""
        self._scopes[-1].value_info.append(helper.make_tensor_value_info(tensor.name, TensorProto.FLOAT, shape))
        return tensor

    def add_node(
        self,
        op_type: str,
        operands: Sequence[Operand],
        output_count: int = 1,
        domain: str = "",
        precise: bool = False,
        **attributes: Any,  # noqa: ANN401
    ) -> list[Tensor]:
        """`precise` marks a heavy operator that computes coordinates or angles, and so needs float32."""
        if op_type.startswith("Reduce") and "axes" in attributes and (self.opset >= 18 or op_type == "ReduceSum"):
            operands = [*operands, attributes.pop("axes")]
        mode = self._heavy_mode if op_type in HEAVY_OPERATORS and not precise else HeavyMode.FLOAT32
        is_autocast = mode is HeavyMode.AUTOCAST and op_type in _AUTOCAST_OPERATORS
        if is_autocast:
            operands = [self._narrow_operand(operand) for operand in operands]
        elif mode is HeavyMode.PERTURBED:
            operands = [*map(self._perturb_operand, operands[:2]), *operands[2:]]
        inputs = [self._get_operand_name(operand) for operand in operands]
        outputs = [self._create_tensor(op_type) for _ in range(output_count)]
        node = helper.make_node(op_type, inputs, [output.name for output in outputs], domain=domain, **attributes)
        self._scopes[-1].nodes.append(node)
        self._domains.setdefault(domain, 3 if domain == "ai.onnx.ml" else 1)
        if is_autocast:
            outputs[0] = outputs[0].to_float()
        elif mode is HeavyMode.PERTURBED:
            outputs[0] = self._add_noise(outputs[0])
        return outputs

    def _get_operand_name(self, operand: Operand) -> str:
        if operand is None:
            return ""
        return (operand if isinstance(operand, Tensor) else self.add_constant(operand)).name

    def _narrow_operand(self, operand: Operand) -> Operand:
        if isinstance(operand, Tensor):
            return self.Cast(operand, to=TensorProto.FLOAT16)
        return np.asarray(operand, np.float16)

    def _perturb_operand(self, operand: Operand) -> Operand:
        if isinstance(operand, Tensor):
            return self._add_noise(operand)
        return self._add_noise(self.add_constant(operand)) if np.asarray(operand).dtype.kind == "f" else operand

    def _add_noise(self, tensor: Tensor) -> Tensor:
        """Multiplies `tensor` by the leading elements of a new input."""
        factors = self.add_input(np.ones(NOISE_INPUT_SIZE), NOISE_INPUT_STEM)
        return tensor * self.Reshape(self.Slice(factors, [0], self.Size(tensor).reshape(1)), self.Shape(tensor))

    def build_subgraph(
        self, build_body: Callable[..., Sequence[Tensor]], *input_types: tuple[int, Sequence[int]]
    ) -> onnx.GraphProto:
        """`build_body` receives one Tensor for each (element type, shape) of `input_types`."""
        self._scopes.append(_Scope(self._scopes[-1].accepts_initializers))
        arguments = [self._create_tensor("argument") for _ in input_types]
        outputs = [helper.make_empty_tensor_value_info(self.Identity(each).name) for each in build_body(*arguments)]
        inputs = [helper.make_tensor_value_info(a.name, *kind) for a, kind in zip(arguments, input_types, strict=True)]
        scope = self._scopes.pop()
        name = self._create_tensor("body").name
        return helper.make_graph(scope.nodes, name, inputs, outputs, scope.initializers, value_info=scope.value_info)

    def add_loop(self, trip_count: int, step: Callable[..., Sequence[Tensor]], *states: Tensor) -> list[Tensor]:
        """A Loop whose `states` are activations. `step` receives the iteration number and the states."""
        scalar_types = [(TensorProto.INT64, ()), (TensorProto.BOOL, ())]
        body = self.build_subgraph(
            lambda iteration, condition, *carried: [condition, *step(iteration, *carried)],
            *scalar_types,
            *[(TensorProto.FLOAT, (ROWS, WIDTH))] * len(states),
        )
        results = self.add_node("Loop", [trip_count, np.True_, *states], len(states), body=body)
        return [self.declare_float(result, ROWS, WIDTH) for result in results]

    def add_function_call(self, build_body: Callable[[Tensor], Sequence[Tensor]], argument: Tensor) -> list[Tensor]:
        """The graph inputs that `build_body` adds become further arguments of the function."""
        feed_count = len(self.feeds)
        self._scopes.append(_Scope(accepts_initializers=False))
        outputs = [output.name for output in build_body(argument)]
        inputs = [argument.name, *list(self.feeds)[feed_count:]]
        scope, name = self._scopes.pop(), self._create_tensor("function").name
        opsets = self._list_opsets()
        self._functions.append(
            helper.make_function(
                FUNCTION_DOMAIN, name, inputs, outputs, scope.nodes, opsets, value_info=scope.value_info
            )
        )
        return self.add_node(name, [Tensor(self, each) for each in inputs], len(outputs), FUNCTION_DOMAIN)

    def _list_opsets(self) -> list[onnx.OperatorSetIdProto]:
        return [helper.make_opsetid(domain, version) for domain, version in self._domains.items()]

    def build_model(self, outputs: Sequence[Tensor]) -> onnx.ModelProto:
        """The model, whose outputs have no declared type yet."""
        (scope,) = self._scopes
        output_names = [output.name for output in outputs]
        graph = helper.make_graph(
            scope.nodes,
            "main",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(sample.dtype), sample.shape)
                for name, sample in self.feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in output_names],
            scope.initializers,
            value_info=[value for value in scope.value_info if value.name not in output_names],
        )
        ir_version = 10 if self.opset < 23 else 11
        return helper.make_model(
            graph, opset_imports=self._list_opsets(), functions=self._functions, ir_version=ir_version
        )
