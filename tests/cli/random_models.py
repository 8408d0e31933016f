"""Seeded random graphs whose element types are chosen without regard to the type constraints."""

import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

F16, BF16, F32, F64 = TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE
FLOATS = [F16, F16, F32, F32, BF16, F64]
NON_FLOATS = [TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL, TensorProto.UINT8]
DIMENSION = 4
SHAPE = [DIMENSION, DIMENSION]
UNARY = ["Neg", "Abs", "Relu", "Tanh", "Sigmoid", "Sin", "Softmax", "Transpose", "Identity"]
BINARY = ["Add", "Sub", "Mul", "Max", "MatMul"]
EXTREMES = [1e-9, 1e-5, 1e6, -1e30]


def make_tensor(name, values, element_type):
    return numpy_helper.from_array(np.asarray(values).astype(helper.tensor_dtype_to_np_dtype(element_type)), name)


def make_value_info(name, element_type):
    return helper.make_tensor_value_info(name, element_type, SHAPE)


def make_model(nodes, inputs, outputs, initializers=(), opset=18, functions=()):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    graph = helper.make_graph(nodes, "g", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=imports, ir_version=10, functions=functions)


class _Builder:
    """With `floats_only`, it uses only floats of moderate magnitude, so that any repair must give the same numbers."""

    def __init__(self, seed, floats_only, only_type):
        self.random = random.Random(seed)
        self.floats_only, self.only_type = floats_only, only_type
        self.opset = self.random.choice([17, 18, 22])
        self.initializers, self.functions, self.count = [], [], 0

    def choose_type(self, choices=None):
        chosen = self.random.choice(choices or (FLOATS if self.floats_only else FLOATS * 2 + NON_FLOATS))
        return self.only_type or chosen

    def make_name(self):
        self.count += 1
        return f"v{self.count}"

    def add_constant(self, nodes, is_matrix):
        values = [[self.random.choice([-0.5, 0.25, 0.5, 1]) for _ in range(DIMENSION)] for _ in range(DIMENSION)]
        element_type, name = self.choose_type(), self.make_name()
        if element_type in NON_FLOATS:
            values = np.abs(values) * 2
        if not is_matrix and self.random.random() < 0.6:
            is_extreme = not self.floats_only and element_type in (F32, F64) and self.random.random() < 0.3
            values = self.random.choice(EXTREMES) if is_extreme else values[0][0]
        nodes.append(helper.make_node("Constant", [], [name], value=make_tensor("", values, element_type)))
        return name

    def make_nodes(self, values, size, depth):
        nodes, values = [], list(values)
        for _ in range(size):
            first, out, draw = self.random.choice(values[-3:]), self.make_name(), self.random.random()
            if draw < 0.25:
                nodes.append(helper.make_node(self.random.choice(UNARY), [first], [out]))
            elif draw < 0.4:
                nodes.append(helper.make_node("Cast", [first], [out], to=self.choose_type()))
            elif draw < 0.45:
                nodes.append(helper.make_node("CastLike", [first, self.random.choice(values)], [out]))
            elif draw < 0.55 and depth == 0:
                self.random.choice([self.add_if, self.add_loop, self.add_call])(nodes, values, first, out)
            else:
                op = self.random.choice(BINARY)
                second = self.add_constant(nodes, op == "MatMul") if draw < 0.8 else self.random.choice(values)
                nodes.append(helper.make_node(op, [first, second], [out]))
            values.append(out)
        return nodes, values

    def make_subgraph(self, values, inputs=(), outputs=(), nodes=()):
        body, produced = self.make_nodes(values, 2, 1)
        return helper.make_graph(
            [*nodes, *body], self.make_name(), inputs, [*outputs, make_value_info(produced[-1], self.choose_type())]
        )

    def add_if(self, nodes, values, _, out):
        branches = {name: self.make_subgraph(values) for name in ("then_branch", "else_branch")}
        nodes.append(helper.make_node("If", ["yes"], [out], **branches))

    def add_loop(self, nodes, values, first, out):
        step, condition, next_condition, state = (self.make_name() for _ in range(4))
        scalar = helper.make_tensor_value_info
        inputs = [
            scalar(step, TensorProto.INT64, []),
            scalar(condition, TensorProto.BOOL, []),
            make_value_info(state, self.choose_type()),
        ]
        copy = helper.make_node("Identity", [condition], [next_condition])
        body = self.make_subgraph([*values, state], inputs, [scalar(next_condition, TensorProto.BOOL, [])], [copy])
        nodes.append(helper.make_node("Loop", ["twice", "yes", first], [out], body=body))

    def add_call(self, nodes, values, first, out):
        if not self.functions:
            body, produced = self.make_nodes(["p", "q"], 3, 1)
            imports = [helper.make_opsetid("", self.opset)]
            self.functions.append(helper.make_function("local", "F", ["p", "q"], produced[-1:], body, imports))
        nodes.append(helper.make_node("F", [first, self.random.choice(values)], [out], domain="local"))

    def build_model(self):
        inputs = [make_value_info(name, self.choose_type()) for name in "abc"]
        nodes, values = self.make_nodes("abc", self.random.randint(2, 12), 0)
        results = dict.fromkeys([values[-1], self.random.choice(values[3:])])
        outputs = [make_value_info(name, self.choose_type(FLOATS)) for name in results]
        initializers = [make_tensor("yes", True, TensorProto.BOOL), make_tensor("twice", 2, TensorProto.INT64)]
        return make_model(nodes, inputs, outputs, initializers, self.opset, self.functions)


def generate_ill_typed_model(seed, floats_only=False, only_type=None):
    """With `only_type`, the same graph with every type replaced by that one."""
    return _Builder(seed, floats_only, only_type).build_model()
