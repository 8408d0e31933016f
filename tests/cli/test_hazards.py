"""Hazards, checked with onnx.reference: it really rounds to float16, so it shows each fault and its repair."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tools.oracle import runtime
from tools.oracle.tool import filter_findings

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# In ONNX text, float16 literals are bit patterns.
CONSTANTS = """<int64[1] last = {-1}, int64 first = {0}, float16 one = {15360}, float16 two = {16384},
    float16 zero = {0}, float16 eps = {168}, float16 minus_half = {47104},
    float16[4] freq = {15360, 14336, 13312, 12288}, float tiny = {1e-12}, float huge = {1e6}, float fill = {-1e9}>"""
SMALL = np.array([[0, 0, 0, 0], [0.5, -1, 1.5, 2]])
LARGE = np.array([[300, -400, 500, 600], [0.5, -1, 1.5, 2]])
SCORES = np.array([[12, 13, 11, 14], [0.5, -1, 1.5, 2]])
POSITIONS = np.array([[5001, 5003, 6001, 7001], [0, 1, 2, 3]])
FREQUENCIES = np.array([1, 0.5, 0.25, 0.125])


def compute_sum(x):
    return x.sum(-1, keepdims=True)


def compute_mean(x):
    return x.mean(-1, keepdims=True)


def softmax(x):
    return np.exp(x) / compute_sum(np.exp(x))


def layer_norm(x):
    return (x - compute_mean(x)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def rms_norm(x):
    return x / np.sqrt(compute_mean(x * x) + 1e-5)


def unit(x):
    return x / np.maximum(np.sqrt(compute_sum(x * x)), 1e-12)


# name: (rule, nodes from x to y, x, what the author meant)
HAZARDS = {
    "rms-norm-with-a-negative-power": (
        "square-overflow",
        "s = Pow(x, two) m = ReduceMean(s, last) v = Add(m, eps) r = Pow(v, minus_half) y = Mul(x, r)",
        LARGE,
        rms_norm,
    ),
    "squared-before-the-upcast": (
        "square-overflow",
        """s = Mul(x, x) w = Cast<to = 1>(s) m = ReduceMean(w, last) n = Cast<to = 10>(m)
           v = Add(n, eps) r = Sqrt(v) i = Div(one, r) y = Mul(x, i)""",
        LARGE,
        rms_norm,
    ),
    "layer-norm": (
        "square-overflow",
        """m = ReduceMean(x, last) d = Sub(x, m) s = Mul(d, d) var = ReduceMean(s, last)
           v = Add(var, eps) r = Sqrt(v) y = Div(d, r)""",
        LARGE,
        layer_norm,
    ),
    "variance-as-a-difference": (
        "square-overflow",
        """m = ReduceMean(x, last) s = Mul(x, x) ms = ReduceMean(s, last) mm = Mul(m, m) var = Sub(ms, mm)
           v = Add(var, eps) r = Sqrt(v) d = Sub(x, m) y = Div(d, r)""",
        LARGE,
        layer_norm,
    ),
    "l2-norm": (
        "square-overflow",
        "s = ReduceSumSquare(x, last) r = Sqrt(s) c = Clip(r, eps) n = Shape(x) e = Expand(c, n) y = Div(x, e)",
        LARGE,
        unit,
    ),
    "magnitude": (
        "square-overflow",
        "h = Neg(x) a = Mul(x, x) b = Pow(h, two) s = Add(a, b) y = Sqrt(s)",
        LARGE,
        lambda x: np.hypot(x, x),
    ),
    "softmax": ("exp-overflow", "e = Exp(x) s = ReduceSum(e, last) y = Div(e, s)", SCORES, softmax),
    "log-softmax": (
        "exp-overflow",
        "e = Exp(x) s = ReduceSum(e, last) l = Log(s) y = Sub(x, l)",
        SCORES,
        lambda x: np.log(softmax(x)),
    ),
    "softplus": ("exp-overflow", "e = Exp(x) p = Add(e, one) y = Log(p)", SCORES, lambda x: np.log1p(np.exp(x))),
    "zero-floor": ("zero-epsilon", "a = Abs(x) s = ReduceSum(a, last) d = Max(s, zero) y = Div(x, d)", SMALL, None),
    "zero-before-an-inverse": (
        "zero-epsilon",
        "a = Abs(x) s = ReduceSum(a, last) d = Add(zero, s) i = Reciprocal(d) y = Mul(x, i)",
        SMALL,
        None,
    ),
    "epsilon-cast-to-zero": (
        "constant-out-of-range",
        "a = Abs(x) s = ReduceSum(a, last) e = CastLike(tiny, x) d = Add(s, e) y = Div(x, d)",
        SMALL,
        None,
    ),
    "scale-cast-to-infinity": (
        "constant-out-of-range",
        "k = CastLike(huge, x) up = Mul(x, k) y = Div(up, k)",
        SMALL,
        lambda x: x,
    ),
    "fill-times-a-mask": (
        "constant-out-of-range",
        """b = Less(x, zero) m = CastLike(b, x) k = CastLike(fill, x) bias = Mul(m, k)
           s = Add(x, bias) y = Softmax(s)""",
        SMALL,
        lambda x: softmax(np.where(x < 0, -np.inf, x)),
    ),
    "fill-spread-by-constant-of-shape": (
        "constant-out-of-range",
        """n = Shape(x) k = ConstantOfShape<value = float[1] {-1e30}>(n) h = Cast<to = 10>(k)
           b = Equal(x, zero) s = Where(b, h, x) y = Softmax(s)""",
        SMALL,
        softmax,
    ),
    "round-trip": (
        "lossy-round-trip",
        """w = Cast<to = 1>(x) b = Mul(w, huge) d = Cast<to = 10>(b) u = Cast<to = 1>(d)
           q = Div(u, huge) y = CastLike(q, x)""",
        SMALL,
        lambda x: x,
    ),
    "rotary-angles": (
        "half-positions",
        "p = Cast<to = 10>(x) a = Mul(p, freq) s = Sin(a) c = Cos(a) y = Add(s, c)",
        POSITIONS,
        lambda x: np.sin(x * FREQUENCIES) + np.cos(x * FREQUENCIES),
    ),
    "angles-narrowed-just-before-cos": (
        "half-positions",
        "p = Cast<to = 1>(x) a = Cast<to = 10>(p) y = Cos(a)",
        POSITIONS,
        np.cos,
    ),
    "frequencies-cast-from-float32": (
        "half-positions",
        "k = Constant<value_float = 0.3333>() f = Cast<to = 10>(k) p = Cast<to = 10>(x) a = Mul(p, f) y = Cos(a)",
        POSITIONS,
        lambda x: np.cos(x * 0.3333),
    ),
    "distances": (
        "half-positions",
        "n = CumSum(x, first) p = Cast<to = 10>(n) top = Gather(p, first) y = Sub(p, top)",
        POSITIONS,
        lambda x: x.cumsum(0) - x[0],
    ),
}

HEALTHY = {
    "norm-in-float32": """w = Cast<to = 1>(x) s = Mul(w, w) m = ReduceMean(s, last) v = Add(m, tiny) r = Sqrt(v)
        n = Div(w, r) y = Cast<to = 10>(n)""",
    "squares-of-tanh": "t = Tanh(x) s = Mul(t, t) m = ReduceSum(s, last) y = Mul(x, m)",
    "stable-softmax-with-a-temperature": """m = ReduceMax(x, last) d = Sub(x, m) t = Div(d, two) e = Exp(t)
        s = ReduceSum(e, last) y = Div(e, s)""",
    "clipped-exp": "c = Clip(x, zero, two) e = Exp(c) s = ReduceSum(e, last) y = Div(e, s)",
    "sigmoid": "n = Neg(x) e = Exp(n) p = Add(e, one) y = Div(one, p)",
    "relu-as-max": "y = Max(x, zero)",
    "snake": "a = Mul(x, freq) s = Sin(a) q = Pow(s, two) y = Add(x, q)",
    "mask-through-an-integer": """b = Less(x, zero) m = CastLike(b, x) i = Cast<to = 7>(m)
        h = CastLike(i, x) y = Mul(x, h)""",
}


def make_graph_text(nodes, x=SMALL):
    return f"g ({'int64' if x.dtype.kind == 'i' else 'float16'}[2,4] x) => (float16[2,4] y) {CONSTANTS} {{ {nodes} }}"


def evaluate(path, x):
    model = onnx.load(path)
    feed = x.astype(onnx.helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type))
    return ReferenceEvaluator(model).run(None, {"x": feed})[0].astype(np.float64)


@pytest.mark.parametrize("name", HAZARDS)
def test_a_hazard_is_real_reported_and_repaired(run, report, save_model, tmp_path, name):
    rule, nodes, x, meant = HAZARDS[name]
    want = meant(x) if meant else x / (compute_sum(abs(x)) + 1e-12)
    model, fixed, again = save_model(make_graph_text(nodes, x)), tmp_path / "fixed.onnx", tmp_path / "again.onnx"
    assert not np.allclose(evaluate(model, x), want, 0.01, 0.01)

    (file,) = report("fix", model, "-o", fixed, expect=0)
    assert {(each["rule"], each["fixed"]) for each in filter_findings(file, "warning")} == {(rule, False)}

    run("fix", model, "-o", fixed, "--unsafe-fixes", "--fail-on", "warning", expect=0)
    onnx.checker.check_model(fixed, full_check=True)
    assert runtime.get_load_error(fixed) is None
    np.testing.assert_allclose(evaluate(fixed, x), want, 0.01, 0.01)
    run("fix", fixed, "-o", again, "--unsafe-fixes", expect=0)
    assert again.read_bytes() == fixed.read_bytes()


@pytest.mark.parametrize("name", HEALTHY)
def test_a_protected_graph_gets_no_warning(run, save_model, name):
    run("check", save_model(make_graph_text(HEALTHY[name])), "--fail-on", "warning", expect=0)


def test_healthy_exports_get_no_hazard(report, testdata):
    files = report("check", *testdata.glob("healthy-*.onnx"), expect=0)
    assert len(files) >= 4
    assert [each for file in files for each in file["findings"] if each["kind"] == "hazard"] == []


@pytest.mark.parametrize("name", [name for name, case in HAZARDS.items() if case[0].endswith("overflow")])
def test_a_conversion_to_float16_leaves_no_hazard(run, save_model, tmp_path, name):
    _, nodes, x, meant = HAZARDS[name]
    wide, narrow = tmp_path / "wide.onnx", tmp_path / "narrow.onnx"
    run("fix", save_model(make_graph_text(nodes)), "-o", wide, "--dtype", "float32", "--convert-io", expect=0)
    run("fix", wide, "-o", narrow, "--dtype", "float16", "--convert-io", expect=0)
    run("check", narrow, "--fail-on", "warning", expect=0)
    np.testing.assert_allclose(evaluate(narrow, x), meant(x), 0.01, 0.01)
