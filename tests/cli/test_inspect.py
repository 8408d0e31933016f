"""`inspect`, and its page in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from small_models import (
    HEALTHY,
    NO_RELU,
    REFUSED,
    REPAIRABLE,
    make_chain_model,
    make_linear_model,
    make_model,
    write_file,
)

MARKUP_NAME = "</script><img src=x onerror=alert(1)><!--<script>{{script}}\x1b[2J\u202e\n::error::"


def get_row_cells(text, name):
    """The cells of the line that starts with `name`."""
    rows = (re.split(r"\s{2,}", line.lstrip("│├└─ ")) for line in text.splitlines())
    return next(cells[1:] for cells in rows if cells[0] == name)


def get_page_data(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text())[1])


def make_layered_model(*types):
    """A float16 model with a weight of each type, and a float32 island, in each layer."""
    nodes, weights = [], []
    for i, dtype in enumerate(types):
        weights.append(numpy_helper.from_array(np.ones((10, 10), dtype), f"layers.{i}.dense.weight"))
        nodes += [
            helper.make_node("MatMul", [f"t{i}", weights[-1].name], [f"a{i}"]),
            helper.make_node("Cast", [f"a{i}"], [f"b{i}"], f"/layers.{i}/norm/Cast", to=1),
            helper.make_node("Mul", [f"b{i}", f"b{i}"], [f"c{i}"], f"/layers.{i}/norm/Mul"),
            helper.make_node("Sqrt", [f"c{i}"], [f"d{i}"], f"/layers.{i}/norm/Sqrt"),
            helper.make_node("Cast", [f"d{i}"], [f"t{i + 1}"], f"/layers.{i}/norm/Cast_1", to=10),
        ]
    x, y = (helper.make_tensor_value_info(f"t{i}", onnx.TensorProto.FLOAT16, [1, 10]) for i in (0, len(types)))
    return make_model(helper.make_graph(nodes, "g", [x], [y], weights))


@pytest.fixture
def inspect(run, tmp_path):
    return lambda model, *flags: run("inspect", write_file(tmp_path / "model.onnx", model), *flags, expect=0).stdout


@pytest.fixture
def render_page(run, tmp_path):
    def make(model, *flags):
        run("inspect", model, "--html", tmp_path / "page.html", *flags, expect=0)
        return tmp_path / "page.html"

    return make


@pytest.fixture
def browse(tmp_path):
    """browse(page, script, *flags) runs a function body in the loaded page, and returns its result."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("needs chromium on PATH: apt-get install chromium")

    def evaluate(page, script, *flags):
        before = "<script>const problems = []; onerror = (text) => { problems.push(text); };</script>"
        after = f"""<script>
          const all = (query) => [...document.querySelectorAll(query)];
          const texts = (query) => all(query).map((node) => node.textContent);
          const result = (() => {{ {script} }})();
          document.body.dataset.result = JSON.stringify({{ result, problems }});
        </script>"""
        text = page.read_text().replace("<body>", "<body>" + before).replace("</body>", after + "</body>")
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        command = [browser, "--headless", "--no-sandbox", "--disable-gpu", "--window-size=1280,900", *offline, *flags]
        command += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", write_file(tmp_path / "probe.html", text)]
        dom = subprocess.run(command, capture_output=True, text=True, timeout=200, check=True).stdout
        outcome = json.loads(html.unescape(re.search(r'<body data-result="(.*?)"', dom)[1]))
        assert outcome["problems"] == []
        return outcome["result"]

    return evaluate


def test_layers_fold_unless_their_types_differ(inspect):
    text = inspect(make_layered_model(np.float16, np.float16, np.float16, np.float32))
    assert "float16 model, opset 21, 20 nodes, 400 parameters in 1.0 kB" in text
    assert get_row_cells(text, "(model)") == ["400", "1.0 kB", "20", "8", "float16 300 (600 B), float32 100 (400 B)"]
    assert get_row_cells(text, "{0..2}") == ["300", "600 B", "15", "6", "float16"]
    assert get_row_cells(text, "3") == ["100", "400 B", "5", "2", "float32"]


def test_islands_and_casts(inspect):
    text = inspect(make_layered_model(*[np.float16] * 3))
    assert "3 float32 islands" in text
    assert get_row_cells(text, "layers.{0..2}.norm") == ["3 x 2 nodes", "Mul, Sqrt"]
    assert get_row_cells(text, "float16 -> float32") == get_row_cells(text, "float32 -> float16") == ["3"]
    assert "float32 island" not in inspect(make_linear_model(np.float32))


def test_a_weightless_export_counts_the_declared_shapes(inspect):
    model = make_layered_model(np.float16, np.float16)
    for weight, shape in zip(model.graph.initializer, ([1000, 3000], ["n", 10]), strict=True):
        model.graph.value_info.append(helper.make_tensor_value_info(weight.name, weight.data_type, shape))
    del model.graph.initializer[:]
    assert "3.0 M parameters in 6.0 MB, 1 weight of unknown size" in inspect(model)


@pytest.mark.parametrize(
    ("graph", "flags", "cpu", "specification"),
    [
        (HEALTHY, "", "loads", "valid types"),
        (REPAIRABLE, "", "does not load .*; use `fix`", r"invalid types \(1 error\); use `fix`"),
        (REFUSED, "", r"does not load \(.*\)", r"invalid types \(1 error\)"),
        (REFUSED, "--select cleanup", r"does not load \(.*\)", r"invalid types \(.*rule is off\)"),
        ("g (bfloat16[4] x) => (bfloat16[4] y) { y = Exp(x) }", "", ".*`fix --target ort-cpu`", "valid types"),
    ],
)
def test_verdicts(run, save_model, graph, flags, cpu, specification):
    text = run("inspect", save_model(graph), *flags.split(), expect=0).stdout
    assert re.search(rf"ort-cpu: +{cpu}\n  ort-cuda: .*\n  onnx: +{specification}\n", text), text


def test_long_lists_are_truncated(inspect):
    model = make_chain_model(*(f"/block_{i}/Relu" for i in range(45)))
    assert "5 more (--show-all)" in inspect(model)
    assert get_row_cells(inspect(model, "--show-all"), "block_44") == ["-", "-", "1", "-"]


def test_statistics_agree_with_onnx_on_a_real_export(render_page, report, testdata):
    path = testdata / "llama-bfloat16-float32-head.onnx"
    graph = onnx.load(path).graph
    data = get_page_data(render_page(path))
    whole = data["modules"][0]
    for name, number in (("bfloat16", 16), ("float32", 1)):
        arrays = [numpy_helper.to_array(each) for each in graph.initializer if each.data_type == number]
        arrays = [each for each in arrays if each.size > 1]
        assert whole["total"][name][:2] == [sum(each.size for each in arrays), sum(each.nbytes for each in arrays)]
    assert whole["casts"] == sum(node.op_type in ("Cast", "CastLike") for node in graph.node)
    assert [each["message"] for each in data["findings"]] == [
        each["message"] for each in report("check", path)[0]["findings"]
    ]


def test_the_page_never_replaces_a_model_or_its_data(run, tmp_path):
    onnx.save(make_linear_model(np.float32), tmp_path / "model.pb", save_as_external_data=True, location="weights")
    os.link(tmp_path / "model.pb", tmp_path / "hard.html")
    (tmp_path / "soft.html").symlink_to("weights")
    write_file(tmp_path / "other.onnx", make_linear_model(np.float16))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("model.pb", "./weights", "hard.html", "soft.html", "other.onnx", ".", "missing/page.html", ""):
        process = run("inspect", "model.pb", "--html", name, cwd=tmp_path, expect=2)
        assert len(process.stderr.splitlines()) == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_operand_must_be_a_single_model(run, save_model, tmp_path):
    save_model(HEALTHY, "a.onnx")
    assert "b.onnx" in run("inspect", write_file(tmp_path / "b.onnx", "<html>"), expect=2).stderr
    assert "contains 2 models" in run("inspect", tmp_path, expect=2).stderr


def test_the_page_draws_a_repair(render_page, browse, testdata):
    page = render_page(testdata / "gemma4-vision-bfloat16-onehot.onnx")
    assert not re.search(r"\b(src|href)=|url\(|@import|fetch\(", page.read_text())
    seen = browse(
        page,
        """const side = (n) => texts(`figure:nth-child(${n}) .box:not(.context) text:first-of-type`)
             .filter((label) => !label.startsWith("constant"));
           const seen = { before: side(1), after: side(2), tiles: all(".tile").length };
           seen.light = getComputedStyle(document.body).backgroundColor;
           byId("theme").click();
           seen.dark = getComputedStyle(document.body).backgroundColor;
           all("#measures button")[1].click();
           seen.colours = all(".paint i").map((stripe) => stripe.dataset.type);
           return seen;""",
    )
    assert seen["before"][:2] == ["CastLike", "OneHot"]
    assert seen["after"][0] == "OneHot"
    assert seen["after"][1].startswith("Cast")
    assert seen["tiles"] > 10
    assert seen["light"] != seen["dark"]
    assert "bfloat16" in seen["colours"]


@pytest.mark.parametrize(
    ("case", "before", "after"),
    [
        ("mul-bool-bool", "Mul", "And"),
        ("if-branches-disagree", "int32", "If"),
        ("fp16-initializer-declared-f32", "declared float32", "float16"),
    ],
)
def test_diagram_contains_the_fault_and_its_repair(render_page, testdata, case, before, after):
    finding = get_page_data(render_page(testdata / f"cases/{case}.onnxtxt"))["findings"][0]
    arguments = {side: {word for box in finding[side]["boxes"] for word in box} for side in ("before", "after")}
    assert before in arguments["before"]
    assert after in arguments["after"]
    assert finding["before"] != finding["after"]


def test_names_are_not_interpreted_as_markup(run, render_page, browse, save_model, tmp_path):
    model = onnx.load(save_model(REPAIRABLE))
    model.graph.node[0].output[0] = model.graph.node[1].input[1] = MARKUP_NAME
    model.graph.node[1].name = f"/{MARKUP_NAME}BYTE/Add"
    path = write_file(tmp_path / "<b>.onnx", model.SerializeToString().replace(b"BYTE", b"\xff\xfe\xc0\x80"))
    assert not re.search("[\x1b\u202e\udc80-\udcff]|\n::", run("inspect", path, expect=0).stdout)
    foreign, scripts, detail = browse(
        render_page(path), 'return [all("img, b").length, all("script").length, byId("detail").textContent];'
    )
    assert (foreign, scripts) == (0, 4)  # The data, the page's own, and the two of `browse`.
    assert "</script><img src=x onerror=alert(1)><!--<script>{{script}}\\x1b[2J\\u202e\\n" in detail


def test_the_page_stays_small_with_50000_nodes_and_10000_findings(render_page, browse, tmp_path):
    model = make_chain_model(*(f"/part_{i // 500}/unit_{i // 5}/node_{i}" for i in range(50_000)), op_type="Abs")
    for node in model.graph.node[::5]:
        node.op_type = "Relu"
    page = render_page(
        write_file(tmp_path / "large.onnx", model), "--rules", write_file(tmp_path / "no-relu.yaml", NO_RELU)
    )
    seen = browse(
        page,
        """const state = () => [byId("shown").textContent, all(".entry").length];
           const seen = { start: state(), elements: all("*").length };
           all("#list .more")[0].click();
           seen.more = state();
           all("#map button").find((tile) => tile.textContent === "part_7").click();
           seen.module = state();
           byId("filter").value = "UNIT_765 relu";
           byId("filter").dispatchEvent(new Event("input"));
           return { ...seen, filtered: state(), drawn: texts(".box.site .name") };""",
    )
    assert seen.pop("elements") < 4000
    assert seen == {
        "start": ["10,000", 50],
        "more": ["10,000", 100],
        "module": ["100 of 10,000 in part_7", 50],
        "filtered": ["1 of 10,000 in part_7", 1],
        "drawn": ["t3826"],
    }


SQUARE = """g (float[4] x) => (float[4] y) {
  ["/gate/Relu"] positive = Relu(x)
  ["/square/Mul"] y = Mul(positive, positive)
}"""


def test_ranges_follow_the_input_range(run, save_model, tmp_path):
    def get_ranges(*flags):
        lines = run("inspect", save_model(SQUARE), "--ranges", *flags, expect=0).stdout.splitlines()
        return {name: (float(low), float(high), fit) for name, low, high, fit in (line.split("\t") for line in lines)}

    expected = {"x": (-2, 300, "proven"), "positive": (0, 300, "proven"), "y": (0, 90000, "overflows")}
    assert get_ranges("--input-range", "x=-2:300") == expected
    write_file(tmp_path / ".onnx-dtypefix.yaml", "input-range: ['.*=0:1', 'x=-2:3e2']")
    assert get_ranges() == expected
    assert get_ranges("--input-range", "x=1:2")["y"] == (1, 4, "proven")


def test_headroom_by_module(run, save_model, render_page, browse):
    model, flags = save_model(SQUARE), ("--input-range", "x=0:128")
    assert "float16 headroom" not in run("inspect", model, *flags, expect=0).stdout
    text = run("inspect", model, *flags, "--dtype", "float16", expect=0).stdout
    headrooms = [get_row_cells(text, name)[4] for name in ("(model)", "gate", "square")]
    assert headrooms == ["2.0 bits, proven", "9.0 bits, proven", "2.0 bits, proven"]
    text = run("inspect", model, "--input-range", "x=0:1024", "--dtype", "float16", expect=0).stdout
    assert get_row_cells(text, "square")[4] == "-4.0 bits, estimated"
    shown = browse(
        render_page(model, *flags), 'return [byId("headroom").textContent, all(".tile").map((t) => t.title)];'
    )
    assert shown[0] == "float16 headroom: 2.0 bits, proven"
    assert any(title.startswith("gate") and title.endswith("9.0 bits, proven") for title in shown[1])
