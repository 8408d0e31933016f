"""The rule interface-mismatch: caches, the models of a directory, and genai_config.json."""

import json

import pytest
from onnx import TensorProto, helper
from small_models import make_model, write_file

FLOAT16, FLOAT32 = TensorProto.FLOAT16, TensorProto.FLOAT


def make_cast_model(input_name, input_type, output_name, output_type):
    node = helper.make_node("Cast", [input_name], [output_name], to=output_type)
    inputs = [helper.make_tensor_value_info(input_name, input_type, [2])]
    return make_model(
        helper.make_graph([node], "g", inputs, [helper.make_tensor_value_info(output_name, output_type, [2])])
    )


@pytest.fixture
def find_mismatches(run, tmp_path):
    """Returns the rule's messages, by model path."""

    def find(*arguments):
        files = json.loads(run(*arguments, "--format", "json", cwd=tmp_path, expect=0).stdout)["files"]
        return [
            (file["path"], finding["message"])
            for file in files
            for finding in file["findings"]
            if finding["rule"] == "interface-mismatch"
        ]

    return find


@pytest.mark.parametrize(
    ("past", "present", "is_paired"),
    [
        ("past_key_values.0.key", "present.0.key", True),
        ("past_key_values.3.decoder.value", "present_key_values.3.decoder.value", True),
        ("past_key_self_0", "present_key_self_0", True),
        ("past", "present", True),
        ("past_key_values.0.key", "present.0.value", False),
        ("past_key_values.1.key", "present.11.key", False),
    ],
)
def test_cache_output_is_paired_with_its_input(find_mismatches, tmp_path, past, present, is_paired):
    write_file(tmp_path / "m.onnx", make_cast_model(past, FLOAT16, present, FLOAT32))
    message = f'output "{present}" is float32, but it feeds input "{past}", which is float16'
    assert find_mismatches(".") == ([("m.onnx", message)] if is_paired else [])


@pytest.fixture
def two_model_directory(tmp_path):
    write_file(tmp_path / "decoder/model.onnx", make_cast_model("inputs_embeds", FLOAT16, "logits", FLOAT16))
    write_file(tmp_path / "embedding/model.onnx", make_cast_model("ids", TensorProto.UINT8, "inputs_embeds", FLOAT32))
    return tmp_path


def test_output_is_paired_with_the_input_of_another_part(find_mismatches, two_model_directory):
    message = 'output "inputs_embeds" of embedding/model.onnx is float32, '
    message += 'but it feeds input "inputs_embeds", which is float16'
    assert find_mismatches(".") == [("decoder/model.onnx", message)]
    assert find_mismatches("decoder/model.onnx", "embedding/model.onnx") == []
    assert find_mismatches(".", "--ignore", "interface-mismatch") == []
    assert find_mismatches("fix", ".", "--in-place", "--dtype", "float16", "--convert-io") == []


def test_precision_variants_are_not_paired(find_mismatches, two_model_directory):
    (two_model_directory / "decoder/model.onnx").rename(two_model_directory / "decoder/model_fp16.onnx")
    assert find_mismatches(".") == []


def test_mismatch_can_be_suppressed_or_baselined(run, find_mismatches, two_model_directory):
    assert find_mismatches("check", ".", "--baseline", "b.json", "--update-baseline") == []
    assert find_mismatches("check", "decoder/model.onnx", "--baseline", "b.json", "--update-baseline") == []
    assert find_mismatches("check", ".", "--baseline", "b.json") == []
    write_file(
        two_model_directory / ".onnx-dtypefix.yaml", "suppress: [{rule: interface-mismatch, module: inputs_embeds}]"
    )
    assert find_mismatches(".") == []
    assert run(".", cwd=two_model_directory).stderr == ""


def test_genai_config_pairs_names_by_role(find_mismatches, tmp_path):
    write_file(tmp_path / "vision_fp32.onnx", make_cast_model("pixels", FLOAT32, "visual", FLOAT32))
    write_file(tmp_path / "embedding/int4.onnx", make_cast_model("image", FLOAT16, "embeds", FLOAT16))
    write_file(tmp_path / "decoder.onnx", make_cast_model("k_in_7", FLOAT16, "k_out_7", FLOAT32))
    assert find_mismatches(".") == []
    sections = {
        "type": "phi3v",
        "vision": {"filename": "vision_fp32.onnx", "outputs": {"image_features": "visual"}},
        "embedding": {"filename": "embedding/int4.onnx", "inputs": {"image_features": "image"}},
        "decoder": {
            "filename": "decoder.onnx",
            "inputs": {"past_key_names": "k_in_%d"},
            "outputs": {"present_key_names": "k_out_%d"},
        },
    }
    write_file(
        tmp_path / "genai_config.json", "\ufeff" + json.dumps({"model": sections}, indent=1).replace("\n", "\r\n")
    )
    assert [path for path, _ in find_mismatches(".")] == ["decoder.onnx", "embedding/int4.onnx"]
    [(_, message)] = find_mismatches("decoder.onnx")
    assert '"k_out_7"' in message


@pytest.mark.parametrize("content", ["{", "[]", '{"model": {"decoder": {"filename": 3, "pipeline": [1, {"a": []}]}}}'])
def test_malformed_genai_config_does_not_fail_the_check(run, two_model_directory, content):
    write_file(two_model_directory / "genai_config.json", content)
    text = run(".", cwd=two_model_directory, expect=0).stdout
    assert "warning[interface-mismatch]" in text
    assert ("ignored genai_config.json" in text) == ("model" not in content)
