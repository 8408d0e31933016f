"""Attention, masks, positions and heads of language models."""

from __future__ import annotations

import numpy as np
from onnx import numpy_helper

from tools.differential.builder import ROWS, WIDTH, GraphBuilder, Tensor
from tools.differential.idioms.registry import Role, register_idiom

_FLOAT32_LOWEST = float(np.finfo(np.float32).min)


def _add_padding_mask(graph: GraphBuilder, *shape: int) -> Tensor:
    """An int64 input of ROWS elements: ones, then at least one zero."""
    return graph.add_input((np.arange(ROWS) < graph.draw_integers(2, ROWS)).astype(np.int64).reshape(shape))


def _compute_scores(graph: GraphBuilder, x: Tensor) -> Tensor:
    return (x @ graph.draw_weight()) @ (x @ graph.draw_weight()).transpose(1, 0) / 8.0


@register_idiom()
def build_additive_mask_attention(graph: GraphBuilder, x: Tensor) -> Tensor:
    mask = (1.0 - _add_padding_mask(graph, 1, ROWS).to_float()) * graph.draw_choice(-1e4, -1e9, _FLOAT32_LOWEST)
    return graph.Softmax(_compute_scores(graph, x) + mask) @ x


@register_idiom()
def build_causal_where_attention(graph: GraphBuilder, x: Tensor) -> Tensor:
    fill = graph.draw_choice(-1e9, _FLOAT32_LOWEST, -np.inf)
    return graph.Softmax(graph.Where(np.tri(ROWS, dtype=bool), _compute_scores(graph, x), fill)) @ x


@register_idiom()
def build_summed_masks_attention(graph: GraphBuilder, x: Tensor) -> Tensor:
    causal = graph.Trilu(
        graph.ConstantOfShape([ROWS, ROWS], value=numpy_helper.from_array(np.array([-1e9], np.float32))), 1
    )
    padding = graph.Where(graph.Equal(_add_padding_mask(graph, 1, ROWS), 0), -1e9, 0.0)
    return graph.Softmax(_compute_scores(graph, x) + (causal + padding)) @ x


@register_idiom()
def build_late_scaled_attention(graph: GraphBuilder, x: Tensor) -> Tensor:
    """The products exceed float16 before they are scaled."""
    scores = (x @ graph.draw_weight(gain=80)) @ (x @ graph.draw_weight(gain=80)).transpose(1, 0)
    return graph.Softmax(scores / 51200.0) @ x


@register_idiom()
def build_soft_capped_attention(graph: GraphBuilder, x: Tensor) -> Tensor:
    return graph.Softmax(graph.Tanh(_compute_scores(graph, x) / 50.0) * 50.0) @ x


@register_idiom()
def build_alibi_attention(graph: GraphBuilder, x: Tensor) -> Tensor:
    """Softmax cancels the large common part of the biases."""
    positions = graph.add_input(np.arange(ROWS) + graph.draw_integers(1000, 4000)).to_float()
    return graph.Softmax(_compute_scores(graph, x) + positions * graph.draw_uniform(0.2, 0.7, ROWS, 1)) @ x


@register_idiom()
def build_kv_cache_attention(graph: GraphBuilder, x: Tensor) -> Tensor:
    keys, values = (
        graph.Concat(graph.add_input(graph.draw_normal(4, WIDTH)), x @ graph.draw_weight(), axis=0) for _ in range(2)
    )
    return graph.Softmax(x @ keys.transpose(1, 0) * 0.125) @ values


@register_idiom(min_opset=23)
def build_fused_attention(graph: GraphBuilder, x: Tensor) -> Tensor:
    query, key, value = ((x @ graph.draw_weight()).reshape(1, 2, ROWS, WIDTH // 2) for _ in range(3))
    return graph.Attention(query, key, value, is_causal=1).reshape(ROWS, WIDTH)


@register_idiom()
def build_multi_head_attention(graph: GraphBuilder, x: Tensor) -> Tensor:
    query, key, value = ((x @ graph.draw_weight()).reshape(1, ROWS, WIDTH) for _ in range(3))
    attended = graph.MultiHeadAttention(query, key, value, num_heads=4, domain="com.microsoft")
    return graph.declare_float(attended, 1, ROWS, WIDTH).reshape(ROWS, WIDTH)


@register_idiom()
def build_linear_attention(graph: GraphBuilder, x: Tensor) -> Tensor:
    query, key = (graph.Elu(x @ graph.draw_weight()) + 1.0 for _ in range(2))
    normalizer = graph.ReduceSum(query * graph.ReduceSum(key, axes=[0]), axes=[-1]) + 1e-6
    return query @ (key.transpose(1, 0) @ x) / normalizer


@register_idiom()
def build_rotary_embedding(graph: GraphBuilder, x: Tensor) -> Tensor:
    positions = graph.add_input(np.arange(ROWS).reshape(ROWS, 1) + graph.draw_integers(2000, 30000)).to_float()
    angles = graph.MatMul(positions, 10000 ** -np.linspace(0, 1, WIDTH // 2).reshape(1, -1), precise=True)
    angles = graph.Concat(angles, angles, axis=-1)
    rotated = graph.Concat(-x.slice(WIDTH // 2, WIDTH), x.slice(0, WIDTH // 2), axis=-1)
    return x * graph.Cos(angles) + rotated * graph.Sin(angles)


@register_idiom()
def build_relative_position_buckets(graph: GraphBuilder, x: Tensor) -> Tensor:
    distances = graph.add_input(graph.draw_integers(8, 128, ROWS)).to_float()
    buckets = (graph.Log(distances / 8.0) / float(np.log(16.1)) * 56.0).to_int64()
    return x + graph.Gather(graph.draw_normal(64, WIDTH), graph.Min(buckets + 8, 63))


@register_idiom()
def build_token_embedding(graph: GraphBuilder, x: Tensor) -> Tensor:
    return (
        x
        + graph.Gather(graph.draw_normal(50, WIDTH, scale=0.1), graph.add_input(graph.draw_integers(0, 50, ROWS))) * 8.0
    )


@register_idiom()
def build_positions_from_mask(graph: GraphBuilder, x: Tensor) -> Tensor:
    mask = _add_padding_mask(graph, ROWS).to_float()
    positions = (graph.CumSum(mask, 0) * mask + graph.add_input(graph.draw_integers(2050, 4000)).to_float()).to_int64()
    return x + graph.Gather(graph.draw_normal(32, WIDTH), graph.Mod(positions, 32))


@register_idiom()
def build_masked_mean_pooling(graph: GraphBuilder, x: Tensor) -> Tensor:
    mask = _add_padding_mask(graph, ROWS, 1).to_float()
    return x + graph.ReduceSum(x * mask, axes=[0]) / graph.Clip(graph.ReduceSum(mask, axes=[0]), 1e-9)


@register_idiom()
def build_padding_ratio(graph: GraphBuilder, x: Tensor) -> Tensor:
    return x * graph.ReduceMean(1.0 - _add_padding_mask(graph, ROWS).to_float()) * 2.0


@register_idiom()
def build_overflowing_residual_stream(graph: GraphBuilder, x: Tensor) -> Tensor:
    """As in T5: the feed-forward output exceeds float16, and the next norm scales it back."""

    def normalize(stream: Tensor) -> Tensor:
        return (
            stream
            / graph.Sqrt(graph.ReduceMean(graph.Pow(stream, 2.0), axes=[-1]) + 1e-6)
            * graph.draw_uniform(0.5, 1.5, WIDTH)
        )

    return normalize(x + graph.Relu(normalize(x) @ graph.draw_weight(gain=100)) @ graph.draw_weight(gain=1000))


@register_idiom()
def build_expert_routing(graph: GraphBuilder, x: Tensor) -> Tensor:
    probabilities, experts = graph.add_node("TopK", [graph.Softmax(x @ graph.draw_weight(WIDTH, 4)), [2]], 2)
    weights = (probabilities / (graph.ReduceSum(probabilities, axes=[-1]) + 1e-20)).reshape(ROWS, 2, 1)
    return x * graph.ReduceSum(graph.Gather(graph.draw_normal(4, WIDTH), experts) * weights, axes=[1], keepdims=0)


@register_idiom()
def build_scale_from_shape(graph: GraphBuilder, x: Tensor) -> Tensor:
    return x @ graph.draw_weight(gain=8) / graph.Sqrt(graph.Gather(graph.Shape(x), 1).to_float())


@register_idiom()
def build_log_of_softmax(graph: GraphBuilder, x: Tensor) -> Tensor:
    return graph.Log(graph.Softmax(x * 4.0)) / 10.0


@register_idiom()
def build_log_sum_exp(graph: GraphBuilder, x: Tensor) -> Tensor:
    logits = x * 5.0
    return (logits - graph.Log(graph.ReduceSum(graph.Exp(logits), axes=[-1]))) / 10.0


@register_idiom()
def build_state_space_decay(graph: GraphBuilder, x: Tensor) -> Tensor:
    decay = graph.Exp(graph.Softplus(x - 4.0) * -graph.draw_uniform(0.001, 0.02, WIDTH))
    return (1.0 - decay) * 2000.0


@register_idiom()
def build_lstm(graph: GraphBuilder, x: Tensor) -> Tensor:
    weights = (graph.draw_normal(1, 4 * 16, size, scale=size**-0.5) for size in (WIDTH, 16))
    return graph.LSTM(x.reshape(ROWS, 1, WIDTH), *weights, hidden_size=16).reshape(ROWS, 16) @ graph.draw_weight(
        16, gain=4
    )


@register_idiom(Role.HEAD)
def build_greedy_token(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    logits = x @ graph.draw_weight() / 0.7
    return [graph.ArgMax(logits, axis=-1), graph.ReduceMax(graph.Softmax(logits), axes=[-1])]


@register_idiom(Role.HEAD)
def build_suppressed_token_scores(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    """The fill reaches the output, so it must not saturate."""
    return [graph.LogSoftmax(graph.Where(np.arange(WIDTH) % 5 == 0, -1e9, x)), graph.Softmax(x)]


@register_idiom(Role.HEAD)
def build_perplexity(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    labels = graph.add_input(graph.draw_integers(0, WIDTH, ROWS))
    return [graph.Exp(graph.SoftmaxCrossEntropyLoss(x * 0.5, labels) + 8.0)]
