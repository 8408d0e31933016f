"""Quantized weights and activations."""

from __future__ import annotations

import numpy as np

from tools.differential.builder import ROWS, WIDTH, GraphBuilder, Tensor
from tools.differential.idioms.registry import register_idiom


@register_idiom()
def build_dequantized_weight(graph: GraphBuilder, x: Tensor) -> Tensor:
    weight = graph.draw_integers(-127, 128, WIDTH, WIDTH).astype(np.int8)
    magnitude = graph.draw_choice(1.0, 0.001)
    scales = graph.draw_uniform(0.001, 0.002, WIDTH) * magnitude
    return x @ graph.DequantizeLinear(weight, scales, np.zeros(WIDTH, np.int8)) / magnitude


@register_idiom()
def build_quantized_activation(graph: GraphBuilder, x: Tensor) -> Tensor:
    parameters = (graph.add_constant(0.0235), graph.add_constant(np.uint8(128)))
    return graph.DequantizeLinear(graph.QuantizeLinear(x, *parameters), *parameters)


@register_idiom()
def build_dynamic_quantization(graph: GraphBuilder, x: Tensor) -> Tensor:
    """The int32 products exceed float16 before they are scaled."""
    quantized, scale, zero_point = graph.add_node("DynamicQuantizeLinear", [x], 3)
    weight = graph.draw_integers(0, 256, WIDTH, WIDTH).astype(np.uint8)
    return graph.MatMulInteger(quantized, weight, zero_point, np.uint8(128)).to_float() * (scale * 0.0017)


@register_idiom()
def build_four_bit_matmul(graph: GraphBuilder, x: Tensor) -> Tensor:
    weight = graph.draw_integers(0, 256, WIDTH, 2, 16).astype(np.uint8)
    attributes = {"K": WIDTH, "N": WIDTH, "bits": 4, "block_size": 32}
    product = graph.MatMulNBits(
        x, weight, graph.draw_uniform(0.02, 0.04, WIDTH * 2), domain="com.microsoft", **attributes
    )
    return graph.declare_float(product, ROWS, WIDTH)
