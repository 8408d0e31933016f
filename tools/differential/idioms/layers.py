"""Heavy layers, and activation functions."""

from __future__ import annotations

from tools.differential.builder import ROWS, WIDTH, GraphBuilder, Tensor
from tools.differential.idioms.registry import Role, register_idiom


@register_idiom(Role.LAYER)
def build_linear(graph: GraphBuilder, x: Tensor) -> Tensor:
    return x @ graph.draw_weight() + graph.draw_normal(WIDTH, scale=0.1)


@register_idiom(Role.LAYER)
def build_gemm(graph: GraphBuilder, x: Tensor) -> Tensor:
    return graph.Gemm(x, graph.draw_weight(), graph.draw_normal(WIDTH, scale=0.1), transB=1)


@register_idiom(Role.LAYER)
def build_convolution(graph: GraphBuilder, x: Tensor) -> Tensor:
    weight, bias = graph.draw_normal(32, 32, 3, 3, scale=0.08), graph.draw_normal(32, scale=0.1)
    return graph.Conv(x.reshape(1, 32, 4, 4), weight, bias, pads=[1] * 4).reshape(ROWS, WIDTH)


@register_idiom(Role.LAYER)
def build_residual_mlp(graph: GraphBuilder, x: Tensor) -> Tensor:
    normalized = graph.LayerNormalization(
        x, graph.draw_normal(WIDTH, scale=0.1, mean=1), graph.draw_normal(WIDTH, scale=0.1)
    )
    return x + graph.Relu(normalized @ graph.draw_weight()) @ graph.draw_weight()


@register_idiom()
def build_einsum_projection(graph: GraphBuilder, x: Tensor) -> Tensor:
    return graph.Einsum(x, graph.draw_weight(), equation="bi,io->bo")


@register_idiom()
def build_erf_gelu(graph: GraphBuilder, x: Tensor) -> Tensor:
    return x * (graph.Erf(x / 2**0.5) + 1.0) * 0.5


@register_idiom()
def build_tanh_gelu(graph: GraphBuilder, x: Tensor) -> Tensor:
    scaled = x * graph.draw_choice(1.0, 30.0)
    return x * 0.5 * (graph.Tanh((scaled + graph.Pow(scaled, 3.0) * 0.044715) * 0.7978846) + 1.0)


@register_idiom(min_opset=20)
def build_fused_gelu(graph: GraphBuilder, x: Tensor) -> Tensor:
    return graph.Gelu(x)


@register_idiom()
def build_swiglu(graph: GraphBuilder, x: Tensor) -> Tensor:
    gate = x @ graph.draw_weight()
    return (gate * graph.Sigmoid(gate) * (x @ graph.draw_weight())) @ graph.draw_weight()


@register_idiom()
def build_hard_swish(graph: GraphBuilder, x: Tensor) -> Tensor:
    return x * graph.Clip(x + 3.0, 0.0, 6.0) / 6.0


@register_idiom()
def build_expanded_softplus(graph: GraphBuilder, x: Tensor) -> Tensor:
    return graph.Log(graph.Exp(x * 6.0) + 1.0) / 6.0


@register_idiom()
def build_expanded_mish(graph: GraphBuilder, x: Tensor) -> Tensor:
    return x * graph.Tanh(graph.Log(1.0 + graph.Exp(x * 5.0)))


@register_idiom()
def build_expanded_sigmoid(graph: GraphBuilder, x: Tensor) -> Tensor:
    exponential = graph.Exp(x * 6.0)
    return exponential / (exponential + 1.0)


@register_idiom()
def build_squared_relu(graph: GraphBuilder, x: Tensor) -> Tensor:
    """The squares exceed float16, and the next projection's small weights bring them back."""
    hidden = graph.Relu(x @ graph.draw_weight(gain=150))
    return (hidden * hidden) @ graph.draw_weight(gain=0.01) * 0.01
