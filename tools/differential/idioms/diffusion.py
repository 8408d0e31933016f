"""Timesteps, noise schedules and samplers of diffusion models."""

from __future__ import annotations

import numpy as np

from tools.differential.builder import ROWS, WIDTH, GraphBuilder, Tensor
from tools.differential.idioms.registry import Role, register_idiom


@register_idiom()
def build_timestep_embedding(graph: GraphBuilder, x: Tensor) -> Tensor:
    timesteps = graph.add_input(graph.draw_uniform(500, 1000, ROWS, 1))
    angles = timesteps * graph.Exp(graph.Range(0.0, WIDTH / 2, 1.0) * float(-np.log(10000) / (WIDTH / 2)))
    return x + graph.Concat(graph.Sin(angles), graph.Cos(angles), axis=-1) @ graph.draw_weight()


@register_idiom()
def build_fourier_features(graph: GraphBuilder, x: Tensor) -> Tensor:
    log_sigma = graph.Log(graph.add_input(graph.draw_uniform(0.01, 80, ROWS, 1)))
    return x + graph.Cos(log_sigma * graph.draw_normal(WIDTH, scale=16) * (2 * np.pi))


@register_idiom()
def build_noise_schedule(graph: GraphBuilder, x: Tensor) -> Tensor:
    alphas = graph.Gather(
        np.cumprod(1 - np.linspace(1e-4, 0.02, 100)), graph.add_input(graph.draw_integers(0, 4, ROWS, 1))
    )
    return (x - graph.Sqrt(alphas) * x + x @ graph.draw_weight(gain=0.02)) / graph.Sqrt(1.0 - alphas)


@register_idiom()
def build_bias_correction(graph: GraphBuilder, x: Tensor) -> Tensor:
    steps = graph.add_input(graph.draw_integers(1, 20, ROWS, 1)).to_float()
    return x * 0.001 / (1.0 - graph.Pow(0.9999, steps))


@register_idiom()
def build_classifier_free_guidance(graph: GraphBuilder, x: Tensor) -> Tensor:
    conditional = x + x @ graph.draw_weight(gain=0.1)
    return x + (conditional - x) * graph.add_input(graph.draw_uniform(3, 8))


@register_idiom()
def build_karras_preconditioning(graph: GraphBuilder, x: Tensor) -> Tensor:
    sigma = graph.add_input(graph.draw_uniform(100, 250, ROWS, 1)) * 2.0
    return x * sigma / graph.Sqrt(sigma * sigma + 0.25)


@register_idiom()
def build_karras_schedule(graph: GraphBuilder, x: Tensor) -> Tensor:
    ramp = graph.add_input(graph.draw_uniform(0, 1, ROWS, 1))
    return x * graph.Log(graph.Pow(2.6 + ramp * -2.4, 7.0)) / 5.0


@register_idiom()
def build_adaptive_layer_norm(graph: GraphBuilder, x: Tensor) -> Tensor:
    condition = graph.add_input(graph.draw_normal(1, WIDTH))
    scale, shift = (condition @ graph.draw_weight(gain=0.3) for _ in range(2))
    return graph.LayerNormalization(x, np.ones(WIDTH), epsilon=1e-6) * (1.0 + scale) + shift


@register_idiom()
def build_latent_sampling(graph: GraphBuilder, x: Tensor) -> Tensor:
    deviation = graph.Exp(graph.Clip(x * 8.0, -30.0, 20.0) * 0.5)
    return graph.Tanh((x + deviation * graph.add_input(graph.draw_normal(ROWS, WIDTH, scale=0.01))) * 0.18215)


@register_idiom()
def build_euler_sampler(graph: GraphBuilder, x: Tensor) -> Tensor:
    """Each step is below half a float16 ulp of the state."""
    velocity = graph.Tanh(x @ graph.draw_weight())
    (state,) = graph.add_loop(100, lambda _, state: [state + velocity * 0.0004], x)
    return state


@register_idiom()
def build_constant_power(graph: GraphBuilder, x: Tensor) -> Tensor:
    return x * (graph.Pow(10.0, 6.0) / graph.Pow(1000.0, 2.0))


@register_idiom(Role.HEAD)
def build_image_postprocessing(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    return [graph.Clip(x / 2.0 + 0.5, 0.0, 1.0) * 255.0]
