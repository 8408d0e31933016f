"""Turns a seed into a plan, and a plan into a valid model with a sample."""

from __future__ import annotations

import dataclasses
import enum
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from tools.differential.builder import ROWS, WIDTH, GraphBuilder, HeavyMode, Tensor
from tools.differential.idioms import IDIOMS, Role
from tools.oracle.runtime import Array, Feeds

_OPSETS = (17, 18, 20, 22, 23)


class Container(enum.Enum):
    MAIN_GRAPH = "main graph"
    IF = "If"
    LOOP = "Loop"
    FUNCTION = "function"


@dataclass(frozen=True)
class Stage:
    idiom: str
    container: Container
    seed: int  # Of its constants and inputs, which therefore do not depend on the other stages.

    @property
    def role(self) -> Role:
        return IDIOMS[self.idiom].role

    def __str__(self) -> str:
        return self.idiom if self.container is Container.MAIN_GRAPH else f"{self.container.value}({self.idiom})"


@dataclass(frozen=True)
class Plan:
    seed: int
    stages: tuple[Stage, ...]
    opset: int
    uses_initializers: bool
    has_value_info: bool

    def __str__(self) -> str:
        return f"{' > '.join(map(str, self.stages))}, opset {self.opset}"

    def list_idioms(self) -> list[str]:
        """The idioms under test, or the heavy layers if there is no other."""
        names = [stage.idiom for stage in self.stages if stage.role is not Role.LAYER]
        return names or [stage.idiom for stage in self.stages]

    def generate_reductions(self) -> Iterator[Plan]:
        """Plans with one stage fewer, or with one stage moved to the main graph."""
        for index, stage in enumerate(self.stages):
            before, after = self.stages[:index], self.stages[index + 1 :]
            if before or after:
                yield dataclasses.replace(self, stages=before + after)
            if stage.container is not Container.MAIN_GRAPH:
                moved = dataclasses.replace(stage, container=Container.MAIN_GRAPH)
                yield dataclasses.replace(self, stages=(*before, moved, *after))


def draw_plan(seed: int, idiom_names: Sequence[str] = ()) -> Plan:
    """One to three idioms, of `idiom_names` if given, with heavy layers between them and often around them."""
    generator = random.Random(seed)
    layers = [name for name, idiom in IDIOMS.items() if idiom.role is Role.LAYER]
    candidates = list(idiom_names) or [name for name in IDIOMS if name not in layers]
    drawn = generator.choices(candidates, k=generator.choice((1, 1, 2, 2, 3)))
    heads = [name for name in drawn if IDIOMS[name].role is Role.HEAD][:1]
    names: list[str] = []
    for name in [name for name in drawn if IDIOMS[name].role is not Role.HEAD] + heads:
        names += [generator.choice(layers), name] if generator.random() < 0.8 else [name]
    if not heads and (generator.random() < 0.8 or not set(names) & set(layers)):
        names.append(generator.choice(layers))
    stages = []
    for name in names:
        (container,) = generator.choices(list(Container), (30 if name in layers else 7, 1, 1, 1))
        if container is Container.LOOP and name in heads:
            container = Container.IF
        stages.append(Stage(name, container, generator.getrandbits(32)))
    opset = max(generator.choice(_OPSETS), *(IDIOMS[name].min_opset for name in names))
    opset = min(opset, *(IDIOMS[name].max_opset for name in names))
    stages = [stage for stage in stages if IDIOMS[stage.idiom].min_opset <= opset]
    return Plan(seed, tuple(stages), opset, generator.random() < 0.5, generator.random() < 0.5)


def _build_stage(builder: GraphBuilder, stage: Stage, activation: Tensor) -> list[Tensor]:
    def build_idiom(argument: Tensor) -> list[Tensor]:
        builder.generator = np.random.default_rng(stage.seed)
        result = IDIOMS[stage.idiom].build(builder, argument)
        return result if isinstance(result, list) else [result]

    if stage.container is Container.FUNCTION:
        results = builder.add_function_call(build_idiom, activation)
        # onnx infers no type for a function that contains a com.microsoft operator.
        return results if stage.role is Role.HEAD else [builder.declare_float(results[0], ROWS, WIDTH)]
    if stage.container is Container.LOOP:
        return builder.add_loop(1 + stage.seed % 2, lambda _, state: build_idiom(state), activation)
    if stage.container is Container.IF:
        then_branch = builder.build_subgraph(lambda: build_idiom(activation))
        else_branch = builder.build_subgraph(lambda: build_idiom(-activation))
        condition = builder.add_input(np.bool_(stage.seed % 2))
        output_count = len(then_branch.output)
        return builder.add_node("If", [condition], output_count, then_branch=then_branch, else_branch=else_branch)
    return build_idiom(activation)


def build_model(plan: Plan, heavy_mode: HeavyMode = HeavyMode.FLOAT32) -> tuple[onnx.ModelProto, Feeds]:
    """The model, with untyped outputs, and its sample. The first input is the activation."""
    builder = GraphBuilder(plan.opset, plan.uses_initializers, heavy_mode)
    results = [builder.add_input(np.random.default_rng(plan.seed).normal(size=(ROWS, WIDTH)))]
    for index, stage in enumerate(plan.stages):
        builder.name_prefix = f"s{index}_"
        results = _build_stage(builder, stage, results[0])
    return builder.build_model(results), builder.feeds


def declare_types(model: onnx.ModelProto, plan: Plan, outputs: Sequence[Array]) -> onnx.ModelProto:
    """A copy of `model` with the output types of `outputs`, and with typed subgraph outputs."""
    typed = onnx.shape_inference.infer_shapes(model)
    for value, array in zip(typed.graph.output, outputs, strict=True):
        value.type.CopyFrom(
            helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim)
        )
    output_names = {value.name for value in typed.graph.output}
    value_info = list((typed if plan.has_value_info else model).graph.value_info)
    del typed.graph.value_info[:]
    typed.graph.value_info.extend(value for value in value_info if value.name not in output_names)
    return typed
