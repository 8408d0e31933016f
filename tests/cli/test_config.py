"""Config files, suppressions and baselines."""

import json

import jsonschema
import numpy as np
import pytest
import yaml
from small_models import NO_RELU, REPAIRABLE, get_rule_ids, make_chain_model, make_linear_model, write_file

from tools.oracle.tool import ROOT

CONFIG = ".onnx-dtypefix.yaml"
SCHEMA = json.loads((ROOT / "schemas/config.schema.json").read_text())


@pytest.fixture
def project(tmp_path):
    """project(text) writes a config that loads the rule no-relu, and has these further keys."""
    write_file(tmp_path / "lint/no-relu.yaml", NO_RELU)

    def configure(text=""):
        jsonschema.validate(yaml.safe_load(f"rules: lint\n{text}"), SCHEMA)
        return write_file(tmp_path / CONFIG, f"rules: lint\n{text}")

    return configure


def test_each_model_uses_its_nearest_config(report, project, tmp_path):
    project()
    write_file(tmp_path / "own" / CONFIG, "# Nothing is inherited.\n")
    models = [write_file(tmp_path / name, make_chain_model("relu")) for name in ("a/b/model.onnx", "own/model.onnx")]
    assert [get_rule_ids(file) for file in report("check", *models, expect=0)] == [["no-relu"], []]
    assert [get_rule_ids(file) for file in report(*models, "--config", tmp_path / CONFIG)] == [["no-relu"]] * 2


def test_flags_override_the_config(run, project, tmp_path):
    project("fail-on: warning\ndtype: float16\nignore: no-relu")
    relu, dense = (
        write_file(tmp_path / "relu.onnx", make_chain_model("relu")),
        write_file(tmp_path / "dense.onnx", make_linear_model(np.float32)),
    )
    run("check", dense, expect=1)
    run("check", dense, "--dtype", "float32", expect=0)
    run("check", relu, "--dtype", "float32", expect=0)
    run("check", relu, "--dtype", "float32", "--select", "no-relu", expect=1)
    run("check", relu, "--dtype", "float32", "--select", "no-relu", "--fail-on", "error", expect=0)


@pytest.mark.parametrize(
    ("glob", "covered"),
    [
        ("old", {"old/a.onnx", "old/deep/b.onnx", "new/old/a.onnx"}),
        ("/old/", {"old/a.onnx", "old/deep/b.onnx"}),
        ("old/*.onnx", {"old/a.onnx"}),
        ("old/**/?.onnx", {"old/a.onnx", "old/deep/b.onnx"}),
        ("a.onnx", {"old/a.onnx", "new/old/a.onnx"}),
        ("*(é).onnx", {"older (é).onnx"}),
    ],
)
def test_overrides_cover_paths(report, project, tmp_path, glob, covered):
    project(f"overrides:\n  - paths: ['{glob}']\n    ignore: no-relu")
    names = ["old/a.onnx", "old/deep/b.onnx", "new/old/a.onnx", "older (é).onnx"]
    files = report("check", *(write_file(tmp_path / name, make_chain_model("relu")) for name in names), expect=0)
    assert {name for name, file in zip(names, files, strict=True) if not file["findings"]} == covered


def test_pipeline_lists_the_rules_that_run(report, project, save_model, tmp_path):
    project("pipeline:\n  - no-relu: {severity: error}")
    files = report(write_file(tmp_path / "relu.onnx", make_chain_model("relu")), expect=1)
    assert [finding["severity"] for finding in files[0]["findings"]] == ["error"]
    assert get_rule_ids(report(save_model(REPAIRABLE), expect=0)[0]) == []


def test_keep_float32(report, project, tmp_path):
    model = write_file(tmp_path / "model.onnx", make_linear_model(np.float32))
    project("dtype: float16")
    report(model, "-o", tmp_path / "half.onnx", expect=0)
    project("dtype: float16\nkeep-float32: [MatMul]")
    report(model, "-o", tmp_path / "kept.onnx", expect=0)
    assert (tmp_path / "half.onnx").stat().st_size < 64 * 64 * 3 < (tmp_path / "kept.onnx").stat().st_size


@pytest.mark.parametrize(
    "content",
    [
        b"dtype: float16\r\ntarget: onnx\r\n",
        b"\xef\xbb\xbfdtype: float16\ntarget: onnx\n",
        "# modèle réduit\ndtype: FP16\ntarget: ONNX\n".encode(),
        b"version: 1\ndtype: torch.half\ntarget: onnx\nfail-on: Error\nselect:\n",
    ],
)
def test_config_accepts_crlf_bom_and_type_aliases(report, tmp_path, content):
    model = write_file(tmp_path / "model.onnx", make_linear_model(np.float32))
    expected = report(model, "--dtype", "float16", "--target", "onnx", expect=1)
    write_file(tmp_path / CONFIG, content)
    assert report(model, expect=1) == expected


@pytest.mark.parametrize(
    ("text", "location", "expected_text"),
    [
        ("dtype: fp16\ntraget: ort", "2:1", "did you mean 'target'"),
        ("keep_float32: [a]", "1:1", "did you mean 'keep-float32'"),
        ("target: ort_cpu", "1:9", "did you mean 'ort-cpu'"),
        ("dtype: flaot16", "1:8", "did you mean 'float16'"),
        ("fail-on: warn", "1:10", "warning"),
        ("ignore: [noop-cast, constant-dtpe]", "1:21", "did you mean 'constant-dtype'"),
        ("keep-float32: ['(']", "1:16", "("),
        ("large-weight: -1", "1:15", "0 or more"),
        ("rules: [nowhere]", "1:9", "nowhere"),
        ("version: 2\nfuture: true", "1:10", "version"),
        ("suppress:\n  - rule: noop-cats\n    module: a", "2:11", "did you mean 'noop-cast'"),
        ("overrides:\n  - path: a", "2:5", "did you mean 'paths'"),
        ("overrides:\n  - paths: a.onnx\n    select: noop-cats", "3:13", "did you mean 'noop-cast'"),
        ("dtype: [", "1", ""),
    ],
)
def test_config_error_is_reported_once_with_its_location(run, save_model, tmp_path, text, location, expected_text):
    write_file(tmp_path / CONFIG, text)
    save_model(REPAIRABLE, "a.onnx")
    save_model(REPAIRABLE, "b.onnx")
    [line] = run("check", ".", cwd=tmp_path, expect=2).stderr.splitlines()
    assert line.startswith(f"error: {CONFIG}:{location}:")
    assert expected_text in line


def test_schema_and_reader_accept_the_same_keys(run, tmp_path):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    for text, schema in (("qqqq: 1", SCHEMA), ("overrides: [{qqqq: 1}]", SCHEMA["$defs"]["override"])):
        listed = run("rules", "list", "--config", write_file(tmp_path / CONFIG, text), expect=2).stderr.split("qqqq")[1]
        arguments = set(listed.replace(",", " ").replace("'", " ").split())
        assert arguments - {";", "expected", "one", "of", "or"} == set(schema["properties"])


def test_the_documented_config_is_valid(run, tmp_path):
    text = (ROOT / "docs/configuration.md").read_text().split("```yaml\n")[1].split("```")[0]
    jsonschema.validate(yaml.safe_load(text), SCHEMA)
    write_file(tmp_path / "lint-rules/no-relu.yaml", NO_RELU)
    write_file(tmp_path / CONFIG, text)
    assert "no-relu" in run("check", write_file(tmp_path / "model.onnx", make_chain_model("relu"))).stdout


def test_suppressions_apply_and_unused_ones_warn(run, project, tmp_path):
    project("suppress:\n  - {rule: no-relu, module: enc.*, reason: legacy}\n  - {rule: no-relu, module: head}")
    write_file(tmp_path / "a.onnx", make_chain_model("/encoder/mlp/Relu", "/decoder/Relu"))
    write_file(tmp_path / "b.onnx", make_chain_model("/decoder/Relu"))
    process = run("check", ".", "--format", "json", cwd=tmp_path, expect=0)
    document = json.loads(process.stdout)
    assert [one["modules"] for one in document["files"][0]["findings"]] == [["decoder"]]
    [warning] = document["warnings"]
    assert warning.startswith(f"{CONFIG}:4:")
    assert "'head'" in warning
    assert process.stderr == f"warning: {warning}\n"
    assert run("check", ".", "--ignore", "no-relu", cwd=tmp_path, expect=0).stderr == ""


@pytest.fixture
def check_with_baseline(run, project, tmp_path):
    """check_with_baseline(model, expect, *flags) checks model.onnx against known.json, and returns the run."""
    project("fail-on: warning")

    def check(model, expect, *flags):
        write_file(tmp_path / "model.onnx", model)
        return run("check", "model.onnx", "--baseline", "known.json", *flags, cwd=tmp_path, expect=expect)

    return check


def test_a_baseline_survives_a_new_export(check_with_baseline):
    check_with_baseline(
        make_chain_model("/layers.0/Relu_1", "/layers.1/Relu_2", "/head/Relu_3"), 0, "--update-baseline"
    )
    again = check_with_baseline(
        make_chain_model("/head/Relu_70", "/layers.0/Relu_71", "/layers.1/Relu_72", prefix="val_"), 0
    )
    assert "no findings (2 in the baseline)" in again.stdout
    assert "--update-baseline" in check_with_baseline(make_chain_model("/layers.1/Relu"), 0).stdout


@pytest.mark.parametrize("added", ["/layers.0/Relu_9", "/layers.1/Relu", "/head/Relu"])
def test_additional_occurrence_is_not_baselined(check_with_baseline, added):
    check_with_baseline(make_chain_model("/layers.0/Relu"), 0, "--update-baseline")
    assert f'Relu "{added}"' in check_with_baseline(make_chain_model("/layers.0/Relu", added), 1).stdout


def test_a_baseline_is_recorded_only_on_request(run, check_with_baseline, tmp_path):
    baseline_path = tmp_path / "known.json"
    assert "--update-baseline" in check_with_baseline(make_chain_model("relu"), 2).stderr
    check_with_baseline(b"", 2, "--update-baseline")
    assert not baseline_path.exists()
    for content in ("{", '{"dependencies": {}}', '{"version": 3, "models": {}}'):
        write_file(baseline_path, content)
        assert "known.json" in check_with_baseline(make_chain_model("relu"), 2, "--update-baseline").stderr
        assert baseline_path.read_text() == content


def test_baseline_is_independent_of_the_working_directory(run, check_with_baseline, tmp_path):
    check_with_baseline(make_chain_model("relu"), 0, "--update-baseline")
    other = write_file(tmp_path / "sub/other.onnx", make_chain_model("relu"))
    flags = ("--baseline", "../known.json")
    run("check", "other.onnx", *flags, cwd=other.parent, expect=1)
    run("check", "other.onnx", *flags, "--update-baseline", cwd=other.parent, expect=0)
    run("check", tmp_path, *flags, cwd=other.parent, expect=0)
    other.unlink()
    run("check", tmp_path, *flags, "--update-baseline", cwd=other.parent, expect=0)
    assert list(json.loads((tmp_path / "known.json").read_text())["models"]) == ["model.onnx"]


def test_fix_applies_and_reports_a_baselined_repair(report, save_model, tmp_path):
    model, flags = save_model(REPAIRABLE), ("--baseline", tmp_path / "known.json")
    report("check", model, *flags, "--update-baseline", expect=0)
    [file] = report("fix", model, "--in-place", *flags, expect=0)
    assert [finding["fixed"] for finding in file["findings"]] == [True]


def test_run_on_one_model_keeps_directory_findings_in_the_baseline(run, tmp_path):
    directory, flags = tmp_path / "parts", ["--baseline", tmp_path / "baseline.json", "--fail-on", "warning"]
    write_file(directory / "decoder.onnx", make_linear_model(np.float16))
    part = write_file(directory / "vision.onnx", make_linear_model(np.float32))
    run("check", directory, "--fail-on", "warning", expect=1)
    run("check", directory, *flags, "--update-baseline", expect=0)
    assert "prunes" not in run("check", part, *flags, expect=0).stdout
    run("check", part, *flags, "--update-baseline", expect=0)
    run("check", directory, *flags, expect=0)


def test_a_planned_repair_can_be_made_unsafe(run, project, save_model):
    project("pipeline: [{operand-mismatch: {fix: unsafe}}, default]")
    model = save_model("g (float[2] a, float16[2] b) => (float[2] y) { y = Add(a, b) }")
    before = model.read_bytes()
    assert "--unsafe-fixes" in run("fix", model, "--in-place", expect=1).stdout
    assert model.read_bytes() == before
    run("fix", model, "--in-place", "--unsafe-fixes", expect=0)


def test_an_output_is_suppressed_by_its_module(run, project, save_model):
    model = save_model('g (float16[2] x) => (float[2] y) { ["/head/Neg"] y = Neg(x) }')
    run("check", model, expect=1)
    project("suppress: [{rule: output-dtype, module: head}]")
    assert "unused" not in run("check", model, expect=0).stderr


def test_under_check_a_lint_sees_the_input(report, save_model, tmp_path):
    rule = write_file(tmp_path / "no-cast.yaml", "id: no-cast\nmessage: a Cast\nmatch: y = Cast(x)")
    removed = save_model("g (float[2] x) => (float[2] y) { c = Cast<to = 1>(x) y = Neg(c) }", "removed.onnx")
    added = save_model("g (float[2] a, float16[2] b) => (float[2] y) { y = Add(a, b) }", "added.onnx")
    checked, fixed = (
        report(*arguments, removed, added, "--rules", rule) for arguments in (["check"], ["fix", "--in-place"])
    )
    assert ["no-cast" in get_rule_ids(file) for file in checked] == [True, False]
    assert ["no-cast" in get_rule_ids(file) for file in fixed] == [False, True]


@pytest.mark.parametrize(
    "flag", ["--keep-float32=Softmax", "--keep-float32=dens", "--convert-io=z", "--convert-io=dense.weight"]
)
def test_flag_pattern_that_matches_nothing_is_an_error(run, tmp_path, flag):
    model, output = write_file(tmp_path / "model.onnx", make_linear_model(np.float32)), tmp_path / "out.onnx"
    for arguments in (["check"], ["inspect"], ["fix", "-o", output]):
        [line] = run(*arguments, model, "--dtype", "float16", flag, expect=2).stderr.splitlines()
        assert line.startswith("error: {}: '{}' matches no ".format(*flag.split("=")))
    assert not output.exists()


def test_pattern_must_match_in_one_model_of_the_run(run, tmp_path):
    write_file(tmp_path / "a.onnx", make_linear_model(np.float32))
    write_file(tmp_path / "b.onnx", make_chain_model("/head/act/Relu"))
    patterns = [f"--keep-float32={pattern}" for pattern in ("MatMul", "dense", "head", "/head/act/Relu")]
    assert run("check", tmp_path, *patterns, "--convert-io=y", expect=0).stderr == ""


def test_config_pattern_that_matches_nothing_is_a_warning(run, tmp_path):
    write_file(tmp_path / CONFIG, "keep-float32: [MatMul, Softmax]\nconvert-io: [x, z]")
    write_file(tmp_path / "model.onnx", make_linear_model(np.float32))
    warnings = run("check", ".", cwd=tmp_path, expect=0).stderr.splitlines()
    assert [line.split(" matches no ")[0] for line in warnings] == [
        f"warning: {CONFIG}:1:24: 'Softmax'",
        f"warning: {CONFIG}:2:17: 'z'",
    ]
