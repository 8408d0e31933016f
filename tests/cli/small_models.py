"""One small model for each way that a run can end, for the tests of the command line."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

HEALTHY = "g (float[4] x) => (float[4] y) { y = Abs(x) }"
REPAIRABLE = """g (float16[4] x) => (float16[4] y) {
  one = Constant<value_float = 1.0>()
  ["/block/Add_12"] y = Add(x, one)
}"""
REFUSED = "g (float[6] x, bool[6] mask) => (float[6] y) { y = Gather(x, mask) }"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1234\n"

# A lint that is independent of the built-in rules: one warning for each module with a Relu.
NO_RELU = """\
id: no-relu
severity: warning
message: "Relu runs in {x.dtype}"
explanation: We use Gelu.
match: y = Relu(x)
tests:
  - reported: "g (float[4] x) => (float[4] y) { y = Relu(x) }"
  - unchanged: "g (float[4] x) => (float[4] y) { y = Abs(x) }"
"""


def make_chain_model(*names, op_type="Relu", prefix="t"):
    """A float32 model with one node for each name. The name `/a/b/Relu_3` puts it in the module `a.b`."""
    values = ["x", *(f"{prefix}{index}" for index in range(1, len(names))), "y"]
    nodes = [helper.make_node(op_type, [values[i]], [values[i + 1]], name) for i, name in enumerate(names)]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4]) for name in "xy")
    return make_model(helper.make_graph(nodes, "g", [x], [y]))


def make_linear_model(dtype, size=64, faulty=False):
    """A MatMul with a large weight. The faulty one then adds a float64 constant."""
    weights = [
        numpy_helper.from_array(np.linspace(-1, 1, size * size).reshape(size, size).astype(dtype), "dense.weight"),
        numpy_helper.from_array(np.array(1, np.float64 if faulty else dtype), "one"),
    ]
    nodes = [helper.make_node("MatMul", ["x", "dense.weight"], ["h"]), helper.make_node("Add", ["h", "one"], ["y"])]
    x, y = (helper.make_tensor_value_info(name, weights[0].data_type, [1, size]) for name in "xy")
    return make_model(helper.make_graph(nodes, "g", [x], [y], weights))


def make_model(graph):
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def write_file(path, content):
    """Writes text, bytes or a model, in a directory that need not exist."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, onnx.ModelProto):
        content = content.SerializeToString()
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def get_rule_ids(file):
    return [finding["rule"] for finding in file["findings"]]
