"""Load verdicts against real session creation, target lists, kernel tables, and the table generator."""

import random
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest

from tools.oracle import runtime, tool

KERNELS_SCRIPT = tool.ROOT / "python/onnx_dtypefix/kernels.py"


def format_model(graph, opset=21, ir_version=10):
    return f'<ir_version: {ir_version}, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>\n{graph}'


def make_unary_model(operator, dtype, opset=21, **header):
    return format_model(f"g ({dtype}[2,2] x) => ({dtype}[2,2] y) {{ y = {operator} }}", opset, **header)


def make_if_model(dtype, operator):
    branch = f"b () => ({dtype}[2] t) {{ t = {operator}(x) }}"
    return format_model(
        f"g (bool c, {dtype}[2] x) => ({dtype}[2] y) {{ y = If<then_branch = {branch}, else_branch = {branch}>(c) }}"
    )


def make_call_model(dtype):
    function = '<domain: "local", opset_import: ["": 21]> F (a) => (b) { b = Abs(a) }'
    return make_unary_model("local.F(x)", dtype) + function


def make_one_hot_model(indices, depth):
    return format_model(f"g ({indices}[2] i, {depth} d, float16[2] v) => (float16[2,3] y) {{ y = OneHot(i, d, v) }}")


def make_rms_norm_model(scale):
    return format_model(f"g (float16[2] x, {scale}[2] s) => ({scale}[2] y) {{ y = RMSNormalization(x, s) }}", 23)


def make_causal_conv_model(dtype):
    signature = f"({dtype}[1,1,6] x, {dtype}[1,1,4] w) => ({dtype}[1,1,6] y, {dtype}[1,1,3] state)"
    return format_model(f"g {signature} {{ y, state = CausalConvWithState(x, w) }}", 27)


def make_cast_model(source, result, number, opset, operator="Cast"):
    return format_model(f"g ({source}[2] x) => ({result}[2] y) {{ y = {operator}<to = {number}>(x) }}", opset)


def make_annotated_model(name):
    return format_model(f"g (float[2] x) => (float[2] y) <float16[2] {name}> {{ t = Neg(x) y = Neg(t) }}")


# Each pair differs in one respect: the first loads on CPU and the second does not.
MODEL_PAIRS = {
    "kernel": (make_unary_model("Add(x, x)", "double"), make_unary_model("Add(x, x)", "bfloat16")),
    "float16 promotion": (make_unary_model("Tan(x)", "float16", 22), make_unary_model("Tan(x)", "bfloat16", 22)),
    "promotion needs a float16 input": (
        make_unary_model("RandomNormalLike(x)", "float16"),
        make_unary_model("RandomNormal<dtype = 10, shape = [2, 2]>()", "float16"),
    ),
    "open range": (
        make_unary_model("RandomNormalLike(x)", "float", 21),
        make_unary_model("RandomNormalLike(x)", "float", 22),
    ),
    "whole registration": (make_one_hot_model("int64", "int64"), make_one_hot_model("int32", "int64")),
    "static body": (make_unary_model("Softsign(x)", "double", 18), make_unary_model("Softsign(x)", "double", 21)),
    "context-dependent body": (
        make_unary_model('Gelu<approximate = "tanh">(x)', "double"),
        make_unary_model("Gelu(x)", "bfloat16"),
    ),
    "ill-typed body": (make_rms_norm_model("float16"), make_rms_norm_model("float")),
    "contrib body": (
        make_unary_model("com.microsoft.FastGelu(x)", "double"),
        make_unary_model("com.microsoft.FastGelu(x)", "bfloat16"),
    ),
    "body needs a shape": (make_causal_conv_model("float16"), make_causal_conv_model("bfloat16")),
    "only inputs are checked against the schema": (
        make_cast_model("float", "bfloat16", 16, 11),
        make_cast_model("bfloat16", "float", 1, 11),
    ),
    "storage type": (make_cast_model("float", "float8e5m2", 19, 23), make_cast_model("float", "float4e2m1", 23, 23)),
    "bit width": (
        make_unary_model("BitCast<to = 1>(x)", "float", 26),
        make_cast_model("float16", "float", 1, 26, "BitCast"),
    ),
    "body at a new opset": (make_unary_model("Mish(x)", "float16", 28), make_unary_model("Mish(x)", "bfloat16", 28)),
    "cast like": (make_unary_model("CastLike(x, x)", "bfloat16"), make_unary_model("CastLike(x, x)", "bfloat16", 14)),
    "subgraph": (make_if_model("bfloat16", "Identity"), make_if_model("bfloat16", "Abs")),
    "local function": (make_call_model("float16"), make_call_model("bfloat16")),
    "annotation": (make_annotated_model("x"), make_annotated_model("t")),
    "opset ceiling": (make_unary_model("Neg(x)", "float", 28), make_unary_model("Neg(x)", "float", 29)),
    "IR ceiling": (
        make_unary_model("Neg(x)", "float", ir_version=14),
        make_unary_model("Neg(x)", "float", ir_version=15),
    ),
    "custom operator": (make_call_model("float"), make_unary_model("local.F(x)", "float")),
}


@pytest.mark.parametrize("pair", MODEL_PAIRS.values(), ids=MODEL_PAIRS)
def test_load_verdict_matches_session_creation(report, save_model, pair):
    paths = [save_model(text, f"{index}.onnx") for index, text in enumerate(pair)]
    assert [runtime.get_load_error(path) is None for path in paths] == [True, False]
    assert [report("check", path)[0]["loads"]["ort-cpu"] for path in paths] == [True, False]


def get_rule_ids(file):
    return [finding["rule"] for finding in file["findings"]]


def test_missing_cpu_kernel_is_an_error_only_for_ort_cpu(report, save_model):
    path = save_model(make_unary_model("Add(x, x)", "bfloat16"))
    [file] = report("check", path, expect=0)
    assert file["loads"] == {"ort-cpu": False, "ort-cuda": True}
    assert get_rule_ids(report("check", path, "--target", "ort-cpu", expect=1)[0]) == ["missing-kernel"]


@pytest.mark.parametrize(
    ("text", "reason", "remedy"),
    [
        (make_unary_model("Add(x, x)", "bfloat16"), "no bfloat16 kernel for Add", "fix --target ort-cpu"),
        (make_cast_model("int32", "float", 10, 21), "a type error at an output", "fix"),
        (
            format_model("g (double[1,1,2] x) => (double[1,1,1] y) { y = Conv(x, x) }"),
            "no float64 kernel for Conv",
            "fix --target ort-cpu --unsafe-fixes",
        ),
    ],
)
def test_suggested_command_makes_the_model_load(run, save_model, tmp_path, text, reason, remedy):
    path, result = save_model(text), tmp_path / "result.onnx"
    [line] = [line for line in run("check", path).stdout.splitlines() if "ort-cpu:" in line]
    assert f"does not load ({reason})" in line
    assert line.endswith(f"`{remedy}`")
    run(*remedy.split(), path, "-o", result, expect=0)
    assert runtime.get_load_error(result) is None


def test_verdict_names_a_weightless_export(run, save_model):
    assert (
        "weightless" in run("check", save_model(make_annotated_model("w").replace("Neg(x)", "Cast<to = 1>(w)"))).stdout
    )


def test_fallbacks_are_grouped_by_operator_and_type(report, save_model):
    path = save_model("g (float[2,2] x) => (float a, float b) { a = Det(x) n = Neg(x) b = Det(n) }")
    [finding] = report("check", path, "--target", "ort-cuda", expect=0)[0]["findings"]
    assert (finding["rule"], finding["severity"]) == ("cpu-fallback", "warning")
    assert finding["message"] == "CUDA has no float32 kernel for Det, which sends 2 nodes to the CPU"


@pytest.mark.parametrize(
    "graph",
    [
        'g (float16[2] x, int64[1,1] i, float16[1] u) => (float16[2] y) { y = ScatterND<reduction = "add">(x, i, u) }',
        "g (double[1,1,1] x, double[1,3,1] w) => (double[1,1,1,1] y) { y = GRU<hidden_size = 1>(x, w, w) }",
    ],
)
def test_fix_avoids_kernels_that_fail_at_run_time(run, save_model, tmp_path, graph):
    path, result = save_model(graph), tmp_path / "result.onnx"
    feeds = runtime.make_random_feeds(onnx.load(path))
    with pytest.raises(Exception, match="support"):
        runtime.run_model(runtime.create_session(path), feeds)
    run("fix", path, "-o", result, "--target", "ort-cpu", "--unsafe-fixes", expect=0)
    runtime.run_model(result, feeds)


def run_kernels_script(*arguments):
    return subprocess.run([sys.executable, KERNELS_SCRIPT, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(("arguments", "name"), [([], "ort-cpu.tsv"), (["--signatures"], "ort-signatures.tsv")])
def test_built_in_tables_match_the_installed_runtime(arguments, name):
    built_in = (tool.ROOT / "rules/targets" / name).read_text()
    assert set(run_kernels_script(*arguments).stdout.splitlines()) == set(built_in.splitlines())


def test_unknown_provider_error_lists_available_providers():
    process = run_kernels_script("--provider", "Unknown")
    assert (process.returncode, process.stdout) == (2, "")
    assert "'Unknown'; choose from CPU" in process.stderr


@pytest.mark.parametrize("name", ["ort-cpu.tsv", "ort-cuda.tsv"])
def test_table_accepts_bom_crlf_spaces_and_any_row_order(report, save_model, tmp_path, name):
    rows = (tool.ROOT / "rules/targets" / name).read_text().replace("|float16", "|FP16").splitlines()
    random.Random(0).shuffle(rows)
    table = tmp_path / "custom.tsv"
    table.write_text("\r\n".join(["# custom", *rows, ""]).replace("\t", "  "), encoding="utf-8-sig")
    for dtype, rules in (("float16", []), ("int16", ["missing-kernel"])):
        assert (
            get_rule_ids(report("check", save_model(make_unary_model("Relu(x)", dtype)), "--target", table)[0]) == rules
        )


TABLE = "@format 1\n@providers NPU\nai.onnx Relu 14+ NPU T=half\nai.onnx Cast 6+ NPU\n"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", ":1: not a UTF-8 kernel table"),
        (TABLE.replace("@format 1", "@format 2"), ":1: this release reads only @format 1"),
        (TABLE.replace("@providers NPU", ""), ":1: add a line such as `@providers"),
        ("@format 1\n@providers NPU\n", ":1: the table lists no kernel"),
        (TABLE.replace("half", "hlaf"), ":3: expected a type such as float16, found 'hlaf'"),
        (TABLE.replace("14+", "14-9"), ":3: expected opsets"),
        (TABLE.replace("T=half", "half"), ":3: expected a constraint"),
        (TABLE.replace("6+ NPU", "6+ GPU"), ":4: expected a provider that @providers names"),
        (TABLE + "@ir 9\n@ir 10\n", ":6: duplicate setting @ir"),
        (TABLE + "@check-schema maybe\n", ":5: expected @check-schema yes|no"),
        (TABLE + "@opset 17\n", ":5: expected @opset DOMAIN VERSION"),
        (TABLE + "\x1b[2J\n", ":5: expected domain, operator, opsets, provider and types, found '\\x1b[2J'"),
    ],
)
def test_invalid_table_error_has_path_and_line(run, save_model, tmp_path, text, error):
    table = tmp_path / "custom.tsv"
    table.write_text(text)
    assert (
        f"{table}{error}"
        in run("check", save_model(make_unary_model("Relu(x)", "float")), "--target", table, expect=2).stderr
    )


def test_mutated_table_never_crashes(run, save_model, tmp_path):
    model, table, generator = (
        save_model(make_unary_model("Relu(x)", "float")),
        tmp_path / "custom.tsv",
        random.Random(0),
    )
    exit_codes = set()
    for _ in range(60):
        text = bytearray(TABLE.encode())
        start = generator.randrange(len(text))
        text[start : start + generator.randrange(4)] = bytes(
            generator.choices(b"\0\t\n #@+-=|;()9\xff", k=generator.randrange(3))
        )
        table.write_bytes(text)
        exit_codes.add(run("check", model, "--target", table).returncode)
    assert {2} < exit_codes <= {0, 1, 2}


def test_unknown_target_error_lists_built_in_targets(run, save_model):
    process = run("check", save_model(make_unary_model("Relu(x)", "float")), "--target", "unknown", expect=2)
    assert "ort, ort-cpu, ort-cuda, ort-webgpu, tensorrt, onnx" in process.stderr


def test_attention_state_is_widened_with_the_query(run, save_model):
    model = save_model("""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        g (bfloat16[1,2,4] q, bfloat16[1,1,4,4] past) => (bfloat16[1,2,4] y, bfloat16[1,1,4,4] present) {
            y, present = com.microsoft.LinearAttention<q_num_heads = 1, kv_num_heads = 1, update_rule = "linear">(
                q, q, q, past) }""")
    run("fix", model, "--in-place", "--target", "ort-cpu", expect=0)
    _, present = runtime.run_model(model, {"q": np.ones((1, 2, 4)), "past": np.zeros((1, 1, 4, 4))})
    assert (present == 2).all()


def test_specializations_of_a_function_with_a_kernel_become_overloads(run, save_model):
    model = save_model("""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        g (float[2] a, float16[2] b) => (float[2] x, float16[2] y) {
            x = com.microsoft.QuickGelu(a) y = com.microsoft.QuickGelu(b) }
        <domain: "com.microsoft", opset_import: ["" : 21]>
        QuickGelu (v) => (w) { k = Constant<value_float = 1.702>() m = Mul(v, k) s = Sigmoid(m) w = Mul(v, s) }""")
    run("fix", model, "--in-place", expect=0)
    result = onnx.load(model)
    onnx.checker.check_model(result, full_check=True)
    assert [(node.op_type, bool(node.overload)) for node in result.graph.node] == [
        ("QuickGelu", False),
        ("QuickGelu", True),
    ]
    assert runtime.get_load_error(model) is None
    run("check", model, "--fail-on", "info", expect=0)


def test_target_list_reports_and_repairs_for_every_member(report, save_model, tmp_path):
    table = tmp_path / "npu.tsv"
    table.write_text("@format 1\n@providers NPU\nai.onnx Relu 14+ NPU T=float64|int32\nai.onnx Cast 6+ NPU\n")
    path = save_model(make_unary_model("Relu(x)", "int32"))
    [before] = report("check", path, "--target", f"tensorrt,{table}", expect=1)
    assert before["loads"] == {"ort-cpu": True, "ort-cuda": True, "tensorrt": False, str(table): True}
    assert before["findings"][0]["message"].startswith("tensorrt has no int32 kernel for Relu")

    [after] = report("fix", path, "--in-place", "--target", "tensorrt", "--target", table, expect=0)
    assert after["loads"]["tensorrt"]
    assert after["loads"][str(table)]
    assert runtime.run_model(path, {"x": np.array([[-1, 2**31 - 1], [0, 1]])})[0].tolist() == [[0, 2**31 - 1], [0, 1]]


def test_config_accepts_a_target_list_relative_to_its_directory(report, save_model, tmp_path):
    (tmp_path / "npu.tsv").write_text(TABLE)
    config = tmp_path / "config.yaml"
    config.write_text("target: [ort-webgpu, npu.tsv]\n")
    [file] = report("check", save_model(make_unary_model("Relu(x)", "float16")), "--config", config, expect=0)
    assert set(file["loads"]) == {"ort-cpu", "ort-cuda", "ort-webgpu", str(tmp_path / "npu.tsv")}


@pytest.mark.parametrize("targets", ["", ",", "ort-cpu,tensorr"])
def test_invalid_target_list_is_a_usage_error(run, save_model, targets):
    model = save_model(make_unary_model("Relu(x)", "float"))
    assert "target" in run("check", model, "--target", targets, expect=2).stderr


@pytest.mark.parametrize(("release", "rules"), [("1.22.0", []), ("1.32.0", ["optimizer-defect"])])
def test_defect_applies_only_to_its_releases(report, save_model, tmp_path, release, rules):
    table = tmp_path / "cpu.tsv"
    table.write_text((tool.ROOT / "rules/targets/ort-cpu.tsv").read_text().replace("1.32.0", release))
    model = save_model("""g (float16[N,2,2] x) => (float16[2,N,2] y) <float16[2,2] w = {15360, 0, 0, 15360}> {
        t = Transpose<perm = [1, 0, 2]>(x) y = MatMul(t, w) }""")
    assert get_rule_ids(report("check", model, "--target", table)[0]) == rules


def test_defect_table_rows_are_well_formed():
    subject = (
        r"(type|original-type|attribute|operand|producer|value|output|rank|alignment|head-size)\(\w+\)"
        r"|padding|float-types|bit-widths"
    )
    pattern = (
        r"[\w|]+ +(\*|\d+\.\d+(\+|-\d+\.\d+))"
        r" +((load|run|body|checker)-error|unsupported|declined|optimizer|wrong-value|float16-sum)"
        r" +[\w.|/-]+"
        rf"( +({subject})!?=[\w.,|+-]+)*"
    )
    lines = (tool.ROOT / "rules/targets/defects.tsv").read_text().splitlines()
    rows = [line for line in lines if line and not line.startswith("#")]
    assert rows
    assert [row for row in rows if not re.fullmatch(pattern, row)] == []


NO_KERNEL = '<ir_version: 10, opset_import: ["": 22]> g (float[4] x) => (float[4] y) { y = RandomNormalLike(x) }'
UNDEFINED = '<ir_version: 8, opset_import: ["": 18]> g (float[4] x) => (float[4] y) { y = Gelu(x) }'
TOO_NEW = '<ir_version: 15, opset_import: ["": 18]> g (float[4] x) => (float[4] y) { y = Relu(x) }'


@pytest.mark.parametrize("text", [NO_KERNEL, UNDEFINED, TOO_NEW], ids=["no kernel", "undefined", "too new"])
def test_model_that_a_named_provider_cannot_load_exits_1(run, save_model, tmp_path, text):
    model = save_model(text)
    assert runtime.get_load_error(model) is not None
    run("check", model, expect=0)
    run("check", model, "--target", "onnx", expect=0)
    run("check", model, "--target", "ort,ort-cpu", expect=1)
    run("fix", model, "-o", tmp_path / "result.onnx", "--target", "ort-cpu", expect=1)
    entries = "".join(f"  - {rule}: {{severity: warning}}\n" for rule in ("unknown-operator", "version-ceiling"))
    (tmp_path / ".onnx-dtypefix.yaml").write_text(f"pipeline:\n  - default\n{entries}")
    run("check", model, "--target", "ort-cpu", expect=0)


def test_custom_operator_is_no_error_on_a_named_provider(run, save_model):
    text = '<ir_version: 8, opset_import: ["": 18, "acme": 1]> g (float[4] x) => (float[4] y) { y = acme.Blur(x) }'
    run("check", save_model(text), "--target", "ort-cpu", expect=0)


@pytest.mark.parametrize(("zero_points", "exit_code"), [((0, 0), 0), ((0, 3), 1)])
def test_tensorrt_takes_only_symmetric_quantization(run, save_model, zero_points, exit_code):
    model = save_model(
        format_model(f"""g (float[2] x) => (float[2] y)
            <float s = {{0.5}}, int8 a = {{{zero_points[0]}}}, int8 b = {{{zero_points[1]}}}> {{
            q = QuantizeLinear(x, s, a) d = DequantizeLinear(q, s, a)
            r = Relu(d) k = QuantizeLinear(r, s, b) y = DequantizeLinear(k, s, b) }}""")
    )
    run("check", model, "--target", "tensorrt", expect=exit_code)


@pytest.mark.parametrize(("reduction", "exit_code"), [("none", 0), ("add", 1)])
def test_tensorrt_scatters_without_a_reduction(run, save_model, reduction, exit_code):
    model = save_model(f"""g (float[2] x, int64[2] i) => (float[2] y) {{
        y = ScatterElements<reduction = "{reduction}">(x, i, x) }}""")
    run("check", model, "--target", "tensorrt", expect=exit_code)


@pytest.mark.parametrize(("declared", "exit_code"), [("float", 0), ("float16", 1)])
def test_contrib_grid_sample_returns_the_type_of_its_input(run, save_model, declared, exit_code):
    signature = f"(float[1,1,2,2] x, float[1,2,2,2] grid) => ({declared}[1,1,2,2] y)"
    model = save_model(format_model(f"g {signature} {{ y = com.microsoft.GridSample(x, grid) }}"))
    assert (runtime.get_load_error(model) is not None) == bool(exit_code)
    run("check", model, expect=exit_code)
