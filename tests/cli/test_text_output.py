"""Output in ONNX's text syntax, parsed by the onnx package."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

pytestmark = pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")

ELEMENT_TYPES = {name: number for name, number in TensorProto.DataType.items() if number != TensorProto.UNDEFINED}


def make_values(element_type, element_count):
    """Seeded values from the type's whole range, without NaN."""
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    if element_type == TensorProto.STRING:
        return np.array(['a "quoted" \\ word', "", "{", "#", "é"][:element_count], dtype)
    if element_type == TensorProto.BOOL:
        return np.arange(element_count) % 2 == 0
    raw = np.random.default_rng(element_type).bytes(64 * dtype.itemsize)
    values = numpy_helper.to_array(TensorProto(data_type=element_type, dims=[64], raw_data=raw))
    return values[values == values][:element_count]


def save_tensors(path, tensors):
    """Saves a model with each tensor as an initializer and as a Constant."""
    nodes = [helper.make_node("Constant", [], [f"{tensor.name}_constant"], value=tensor) for tensor in tensors]
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", [], [], tensors)), path)
    return path


@pytest.mark.parametrize("element_type", ELEMENT_TYPES.values(), ids=ELEMENT_TYPES)
def test_every_element_type_round_trips(run, tmp_path, element_type):
    arrays = [make_values(element_type, element_count) for element_count in range(6)]
    source = save_tensors(tmp_path / "in.onnx", [numpy_helper.from_array(a, f"w{a.size}") for a in arrays])
    for path, output in ((source, "out.onnxtxt"), (tmp_path / "out.onnxtxt", "out.onnx")):
        run(path, "-o", tmp_path / output, "--target", "onnx", expect=0)
        graph = onnx.load(tmp_path / output).graph
        for tensors in (graph.initializer, [node.attribute[0].t for node in graph.node]):
            assert [tensor.data_type for tensor in tensors] == [element_type] * len(arrays)
            assert [numpy_helper.to_array(tensor).tolist() for tensor in tensors] == [a.tolist() for a in arrays]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_special_floats_keep_their_bits(run, tmp_path, dtype):
    limits = np.finfo(dtype)
    values = np.array([np.inf, -np.inf, np.nan, -0.0, limits.max, limits.smallest_subnormal], dtype)
    source = save_tensors(tmp_path / "in.onnx", [numpy_helper.from_array(values, "w")])
    run(source, "-o", tmp_path / "out.onnxtxt", "--target", "onnx", expect=0)
    assert numpy_helper.to_array(onnx.load(tmp_path / "out.onnxtxt").graph.initializer[0]).tobytes() == values.tobytes()


def test_error_names_the_field_that_would_be_lost(run, save_model, tmp_path):
    source = save_model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    model = onnx.load(source)
    model.graph.node[0].metadata_props.add(key="key", value="value")
    onnx.save(model, source)
    error = run(source, "-o", tmp_path / "out.onnxtxt", expect=2).stderr
    assert "would lose the field graph.node[0].metadata_props[0];" in error
    assert not (tmp_path / "out.onnxtxt").exists()
