"""Models with inline or external weights, and functions that read saved files."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from small_models import make_model, write_file


def make_two_layer_model(seed=0, faulty=True, size=160):
    """Two float32 MatMuls with weights of 100 KiB. The faulty one then adds a float64 constant."""
    random = np.random.default_rng(seed)
    weights = [numpy_helper.from_array(random.uniform(-1, 1, (size, size)).astype(np.float32), name) for name in "ab"]
    weights.append(numpy_helper.from_array(np.array(1, np.float64 if faulty else np.float32), "one"))
    nodes = [
        helper.make_node("MatMul", ["x", "a"], ["h"]),
        helper.make_node("MatMul", ["h", "b"], ["i"]),
        helper.make_node("Add", ["i", "one"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, size]) for name in "xy")
    return make_model(helper.make_graph(nodes, "g", [x], [y], weights))


def make_external(tensor, **entries):
    """Makes `tensor` external with these entries, and returns the data that it held."""
    data = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return data


def store_model(path, model, location=None):
    """Saves the model, with its large weights in the file `location` if that is given."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    if location is not None:
        data = b""
        for tensor in model.graph.initializer:
            if len(tensor.raw_data) > 1024:
                data += make_external(tensor, location=location, offset=len(data), length=len(tensor.raw_data))
        write_file(path.parent / location, data)
    return write_file(path, model)


def load_weights(path):
    """The initializers' types and bytes, as the onnx package loads them."""
    arrays = map(numpy_helper.to_array, onnx.load(path).graph.initializer)
    return [(array.dtype.name, array.tobytes()) for array in arrays]


def load_external_entries(path):
    """The external_data entries of each initializer that has some."""
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    return [{entry.key: entry.value for entry in tensor.external_data} for tensor in tensors if tensor.external_data]


def read_files(directory):
    """The bytes of every file under the directory, hidden ones too."""
    return {
        str(path.relative_to(directory)): path.read_bytes() for path in sorted(directory.rglob("*")) if path.is_file()
    }
