"""Feature engineering and estimators, as scikit-learn's converters and tabular models write them."""

from __future__ import annotations

import numpy as np

from tools.differential.builder import ROWS, WIDTH, GraphBuilder, Tensor
from tools.differential.idioms.registry import Role, register_idiom

_ML_DOMAIN = "ai.onnx.ml"


@register_idiom()
def build_standard_scaler(graph: GraphBuilder, x: Tensor) -> Tensor:
    mean = graph.draw_uniform(100, 250, WIDTH)
    return x + (graph.add_input(mean + graph.draw_normal(ROWS, WIDTH, scale=0.2)) - mean) / np.full(WIDTH, 0.2)


@register_idiom()
def build_ml_scaler(graph: GraphBuilder, x: Tensor) -> Tensor:
    mean = graph.draw_uniform(1000, 3000, WIDTH)
    return graph.Scaler(x + mean, offset=mean.tolist(), scale=[1.0] * WIDTH, domain=_ML_DOMAIN)


@register_idiom()
def build_ml_normalizer(graph: GraphBuilder, x: Tensor) -> Tensor:
    """The features are not negative: ONNX Runtime's result for negative ones differs between equivalent graphs."""
    return graph.declare_float(graph.Normalizer(graph.Abs(x) * 100.0, norm="L2", domain=_ML_DOMAIN), ROWS, WIDTH) * 8.0


@register_idiom()
def build_missing_value_imputation(graph: GraphBuilder, x: Tensor) -> Tensor:
    features = graph.add_input(
        np.where(graph.draw_uniform(0, 1, ROWS, WIDTH) < 0.2, np.nan, graph.draw_normal(ROWS, WIDTH))
    )
    return x + graph.Where(graph.IsNaN(features), graph.draw_normal(WIDTH), features)


@register_idiom()
def build_sentinel_replacement(graph: GraphBuilder, x: Tensor) -> Tensor:
    features = np.where(graph.draw_uniform(0, 1, ROWS, WIDTH) < 0.2, 255.99, 255.96)
    return graph.Where(graph.Equal(graph.add_input(features), 255.99), 0.0, x)


@register_idiom()
def build_categorical_ids_in_floats(graph: GraphBuilder, x: Tensor) -> Tensor:
    ids = graph.add_input(graph.draw_integers(2049, 60000, ROWS).astype(np.float32))
    return x + graph.Gather(graph.draw_normal(31, WIDTH), graph.Mod(ids.to_int64(), 31))


@register_idiom()
def build_one_hot_encoding(graph: GraphBuilder, x: Tensor) -> Tensor:
    encoded = graph.OneHot(graph.add_input(graph.draw_integers(2985, 3001, ROWS)), 3001.0, [0.0, 1.0])
    return x + encoded.slice(-16, 3001) @ graph.draw_normal(16, WIDTH)


@register_idiom()
def build_quantile_bins(graph: GraphBuilder, x: Tensor) -> Tensor:
    edges = np.linspace(100, 101, 15)
    above = graph.Greater(graph.add_input(graph.draw_uniform(100, 101, ROWS, 1)), edges).to_float()
    return x + graph.Gather(graph.draw_normal(16, WIDTH), graph.ReduceSum(above, axes=[-1], keepdims=0).to_int64())


@register_idiom()
def build_log_counts(graph: GraphBuilder, x: Tensor) -> Tensor:
    return x + graph.Log(graph.add_input(graph.draw_integers(0, 500000, ROWS, WIDTH)).to_float() + 1.0) / 10.0


@register_idiom()
def build_count_ratio(graph: GraphBuilder, x: Tensor) -> Tensor:
    clicks, views = (graph.add_input(graph.draw_integers(low, 5 * low, ROWS, 1)).to_float() for low in (20000, 50000))
    return x * (clicks / views)


@register_idiom()
def build_time_of_day(graph: GraphBuilder, x: Tensor) -> Tensor:
    seconds = graph.add_input(graph.draw_integers(0, 1000000, ROWS, 1)).to_float()
    return x + graph.Sin(graph.Mod(seconds, 86400.0, fmod=1) * (2 * np.pi / 86400))


@register_idiom()
def build_polynomial_features(graph: GraphBuilder, x: Tensor) -> Tensor:
    features = x * 30.0
    return (features * features * features / 27000.0 + x) * 0.3


@register_idiom()
def build_radial_basis_kernel(graph: GraphBuilder, x: Tensor) -> Tensor:
    points, centers = x * 50.0, graph.draw_normal(WIDTH, WIDTH, scale=50)
    distances = graph.ReduceSumSquare(points, axes=[-1]) + points @ (-2 * centers) + np.square(centers).sum(axis=0)
    return graph.Exp(distances * -3e-6) * 3.0


@register_idiom()
def build_graph_convolution(graph: GraphBuilder, x: Tensor) -> Tensor:
    adjacency = graph.add_input(np.maximum(graph.draw_integers(0, 2, ROWS, ROWS), np.eye(ROWS, dtype=np.int64)))
    inverse_root = graph.Pow(graph.ReduceSum(adjacency, axes=[-1]).to_float(), -0.5)
    return (inverse_root * adjacency.to_float() * inverse_root.transpose(1, 0)) @ x


@register_idiom()
def build_loop_counter(graph: GraphBuilder, x: Tensor) -> Tensor:
    start = graph.add_constant(np.full((ROWS, WIDTH), 2040.0))
    total, count = graph.add_loop(24, lambda _, total, count: [total + x, count + 1.0], x, start)
    return total / (count - 2039.0)


@register_idiom()
def build_scatter_mean(graph: GraphBuilder, x: Tensor) -> Tensor:
    segments = graph.Expand(graph.add_input(graph.draw_integers(0, 4, ROWS, 1)), [ROWS, WIDTH])
    sums, counts = (
        graph.ScatterElements(np.zeros((ROWS, WIDTH)), segments, updates, reduction="add")
        for updates in (x, np.ones((ROWS, WIDTH)))
    )
    return sums / (counts + 1e-9)


@register_idiom(Role.HEAD)
def build_decision_stump(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    tree = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [3000.3, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [-1.5, 2.5],
    }
    return [graph.TreeEnsembleRegressor(x + 3000.0, n_targets=1, domain=_ML_DOMAIN, **tree)]


@register_idiom(Role.HEAD)
def build_price_regression(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    return [x @ graph.draw_weight(WIDTH, 1) * 90000.0 + 350000.0]


@register_idiom(Role.HEAD)
def build_naive_bayes_likelihood(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    return [graph.ReduceProd(graph.Sigmoid(x.slice(0, 32) * 0.5), axes=[-1])]


@register_idiom(Role.HEAD)
def build_binary_cross_entropy(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    probabilities = graph.Clip(graph.Sigmoid(x * 4.0), 1e-7, 1 - 1e-4)
    return [-graph.Log(1.0 - probabilities), -graph.Log(probabilities)]
