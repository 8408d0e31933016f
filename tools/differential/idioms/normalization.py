"""Norms, fused and expanded."""

from __future__ import annotations

import numpy as np

from tools.differential.builder import ROWS, WIDTH, GraphBuilder, Tensor
from tools.differential.idioms.registry import register_idiom
from tools.oracle.runtime import Array


def _draw_gain(graph: GraphBuilder, *shape: int) -> Array:
    return graph.draw_normal(*shape, scale=0.2, mean=1)


@register_idiom()
def build_layer_norm(graph: GraphBuilder, x: Tensor) -> Tensor:
    return graph.LayerNormalization(
        x * graph.draw_choice(1.0, 300.0), _draw_gain(graph, WIDTH), graph.draw_normal(WIDTH), epsilon=1e-12
    )


@register_idiom()
def build_expanded_layer_norm(graph: GraphBuilder, x: Tensor) -> Tensor:
    scaled = x * graph.draw_choice(0.002, 1.0, 300.0)
    centered = scaled - graph.ReduceMean(scaled, axes=[-1])
    variance = graph.ReduceMean(graph.Pow(centered, 2.0), axes=[-1])
    return centered / graph.Sqrt(variance + 1e-12) * _draw_gain(graph, WIDTH) + graph.draw_normal(WIDTH, scale=0.1)


@register_idiom()
def build_expanded_rms_norm(graph: GraphBuilder, x: Tensor) -> Tensor:
    scaled = x * graph.draw_choice(0.002, 1.0, 900.0)
    return graph.add_constant(_draw_gain(graph, WIDTH)) * (
        scaled * graph.Reciprocal(graph.Sqrt(graph.ReduceMean(scaled * scaled, axes=[-1]) + 1e-6))
    )


@register_idiom(min_opset=23)
def build_rms_norm(graph: GraphBuilder, x: Tensor) -> Tensor:
    return graph.RMSNormalization(x * graph.draw_choice(1.0, 900.0), _draw_gain(graph, WIDTH), epsilon=1e-6)


@register_idiom()
def build_skip_layer_norm(graph: GraphBuilder, x: Tensor) -> Tensor:
    operands = (x.reshape(1, ROWS, WIDTH), (x @ graph.draw_weight()).reshape(1, ROWS, WIDTH), _draw_gain(graph, WIDTH))
    normalized = graph.SkipLayerNormalization(*operands, graph.draw_normal(WIDTH, scale=0.1), domain="com.microsoft")
    return graph.declare_float(normalized, 1, ROWS, WIDTH).reshape(ROWS, WIDTH)


@register_idiom()
def build_group_norm(graph: GraphBuilder, x: Tensor) -> Tensor:
    """As torch exports it, through InstanceNormalization."""
    normalized = graph.InstanceNormalization(
        (x * graph.draw_choice(1.0, 200.0)).reshape(1, 4, -1), np.ones(4), np.zeros(4)
    )
    return normalized.reshape(ROWS, WIDTH) * _draw_gain(graph, ROWS, 1) + graph.draw_normal(ROWS, 1, scale=0.1)


@register_idiom()
def build_batch_norm(graph: GraphBuilder, x: Tensor) -> Tensor:
    deviation = graph.draw_choice(0.001, 1.0, 400.0)
    statistics = (graph.draw_normal(WIDTH, scale=deviation / 4), graph.draw_uniform(0.5, 2, WIDTH) * deviation**2)
    return graph.BatchNormalization(
        x * deviation, _draw_gain(graph, WIDTH), graph.draw_normal(WIDTH), *statistics, epsilon=1e-9
    )


@register_idiom()
def build_l2_normalize(graph: GraphBuilder, x: Tensor) -> Tensor:
    scaled = x * graph.draw_choice(1.0, 100.0)
    return scaled / graph.Clip(graph.ReduceL2(scaled, axes=[-1]), 1e-12) * 8.0


@register_idiom()
def build_expanded_l2_normalize(graph: GraphBuilder, x: Tensor) -> Tensor:
    """One row is padding, so only the epsilon prevents 0 / 0."""
    scaled = x * (np.arange(ROWS).reshape(ROWS, 1) > 0).astype(np.float32) * graph.draw_choice(1.0, 100.0)
    return scaled / graph.Sqrt(graph.Max(graph.ReduceSumSquare(scaled, axes=[-1]), 1e-12)) * 8.0


@register_idiom()
def build_variance_from_moments(graph: GraphBuilder, x: Tensor) -> Tensor:
    shifted = x + graph.draw_choice(20.0, 30.0)
    mean = graph.ReduceMean(shifted, axes=[-1])
    return (shifted - mean) / graph.Sqrt(graph.ReduceMean(shifted * shifted, axes=[-1]) - mean * mean + 1e-5)


@register_idiom()
def build_global_response_norm(graph: GraphBuilder, x: Tensor) -> Tensor:
    norms = graph.ReduceL2(x * 50.0, axes=[0])
    return x * (norms / (graph.ReduceMean(norms, axes=[-1]) + 1e-6)) * graph.draw_normal(WIDTH, scale=0.3) + x


@register_idiom()
def build_local_response_norm(graph: GraphBuilder, x: Tensor) -> Tensor:
    return graph.LRN((x * 100.0).reshape(1, 32, 4, 4), size=5).reshape(ROWS, WIDTH) / 50.0
