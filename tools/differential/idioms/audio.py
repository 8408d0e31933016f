"""Spectra, phases and durations of speech models."""

from __future__ import annotations

import numpy as np

from tools.differential.builder import ROWS, WIDTH, GraphBuilder, Tensor
from tools.differential.idioms.registry import Role, register_idiom


@register_idiom()
def build_log_mel_spectrogram(graph: GraphBuilder, x: Tensor) -> Tensor:
    gain = graph.draw_choice(0.0005, 1.0, 200.0)
    real, imaginary = (x @ graph.draw_weight(gain=gain) for _ in range(2))
    return (
        graph.Log(graph.Max((real * real + imaginary * imaginary) @ graph.draw_uniform(0, 0.03, WIDTH, WIDTH), 1e-10))
        / 5.0
    )


@register_idiom()
def build_decibels(graph: GraphBuilder, x: Tensor) -> Tensor:
    amplitude = x * graph.draw_choice(0.001, 300.0)
    decibels = graph.Log(graph.Clip(amplitude * amplitude + graph.ReduceMean(amplitude * amplitude), 1e-10)) * 4.3429
    return (decibels - graph.ReduceMax(decibels)) / 10.0


@register_idiom()
def build_stft_magnitude(graph: GraphBuilder, x: Tensor) -> Tensor:
    spectrum = graph.STFT((x * graph.draw_choice(1.0, 100.0)).reshape(1, -1, 1), WIDTH, np.hanning(WIDTH), onesided=0)
    magnitude = graph.Sqrt(graph.ReduceSum(spectrum * spectrum, axes=[-1]) + 1e-9).reshape(ROWS, WIDTH)
    return magnitude / graph.ReduceMean(magnitude)


@register_idiom()
def build_phase_of_quiet_bins(graph: GraphBuilder, x: Tensor) -> Tensor:
    """Both parts underflow float16 in the quiet bins, and their quotient is then 0 / 0."""
    envelope = np.logspace(0, -9, WIDTH)
    return graph.Atan((x * envelope) / ((graph.Abs(x @ graph.draw_weight()) + 0.5) * envelope))


@register_idiom()
def build_snake(graph: GraphBuilder, x: Tensor) -> Tensor:
    frequency = graph.add_constant(graph.draw_uniform(0.5, 3, WIDTH))
    return x + graph.Pow(graph.Sin(x * frequency), 2.0) * graph.Reciprocal(frequency + 1e-9)


@register_idiom()
def build_harmonic_source(graph: GraphBuilder, x: Tensor) -> Tensor:
    pitch = graph.add_input(graph.draw_uniform(100, 250, ROWS, WIDTH))
    return x + graph.Sin(graph.CumSum(pitch / 2400.0, 1) * (2 * np.pi * 30))


@register_idiom()
def build_duration_alignment(graph: GraphBuilder, x: Tensor) -> Tensor:
    ends = graph.CumSum(graph.Ceil(graph.Exp(graph.add_input(graph.draw_uniform(5.5, 6.5, ROWS, 1)))), 0)
    return x * (graph.Mod(ends, 2.0, fmod=1) + 0.5)


@register_idiom()
def build_pcm_input(graph: GraphBuilder, x: Tensor) -> Tensor:
    samples = graph.add_input(graph.draw_integers(-32768, 32768, ROWS, WIDTH).astype(np.int16)).to_float()
    return x + (samples.slice(0, WIDTH) - graph.ReduceMean(samples, axes=[-1])) / 32768.0


@register_idiom()
def build_root_mean_square_gain(graph: GraphBuilder, x: Tensor) -> Tensor:
    samples = x * 8000.0
    return samples / (graph.Sqrt(graph.ReduceMean(graph.Pow(samples, 2.0))) + 1e-8)


@register_idiom()
def build_mu_law(graph: GraphBuilder, x: Tensor) -> Tensor:
    return graph.Sign(x) * graph.Log(1.0 + graph.Abs(x) * 255.0) / float(np.log(256))


@register_idiom()
def build_gated_convolution(graph: GraphBuilder, x: Tensor) -> Tensor:
    gates = graph.Conv(x.reshape(1, 32, 16), graph.draw_normal(64, 32, 3, scale=0.1), dilations=[2], pads=[2, 2])
    return (graph.Tanh(gates.slice(0, 32, axis=1)) * graph.Sigmoid(gates.slice(32, 64, axis=1))).reshape(ROWS, WIDTH)


@register_idiom()
def build_statistics_pooling(graph: GraphBuilder, x: Tensor) -> Tensor:
    scaled = x * 150.0
    mean = graph.ReduceMean(scaled, axes=[0])
    return x + graph.Sqrt(graph.Clip(graph.ReduceMean(graph.Pow(scaled - mean, 2.0), axes=[0]), 1e-12)) / 150.0


@register_idiom(Role.HEAD)
def build_vocoder_spectrum(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    magnitude, phase = graph.Min(graph.Exp(x * 4.0), 100.0), x @ graph.draw_weight()
    return [magnitude * graph.Cos(phase), magnitude * graph.Sin(phase)]


@register_idiom(Role.HEAD)
def build_frame_timestamps(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    frames = graph.add_input(graph.draw_integers(5000, 90000, ROWS, 1)).to_float()
    return [graph.Sigmoid(x), frames * 160.0]
