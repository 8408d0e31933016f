"""Seeded inputs in the domain of a language, vision or speech model."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from tools.oracle import runtime
from tools.oracle.samples import Sample

_SEQUENCE_LENGTH = 8
_PAST_LENGTH = 3
_CANDIDATE_COUNT = 200
_DIMENSION_SIZES = {
    "batch": 1,
    "sequence_len": _SEQUENCE_LENGTH,
    "decoder_sequence_len": _SEQUENCE_LENGTH,
    "encoder_sequence_len": _SEQUENCE_LENGTH,
    "past_sequence_len": _PAST_LENGTH,
    "past_seq_len + seq_len": _PAST_LENGTH + _SEQUENCE_LENGTH,
    "num_patches": 36,
    "num_image_tokens": 4,
}


def make_sample(reference: Path) -> Sample:
    """Draws inputs for a float32 export and runs it on them."""
    model = onnx.load(reference)
    # Whisper takes exactly two audio frames for each position that it has an embedding for.
    positions = next((each.dims[0] for each in model.graph.initializer if "embed_positions" in each.name), 0)
    sizes = _DIMENSION_SIZES | {"audio_seq_len": 2 * positions}
    shapes = {value.name: runtime.resolve_input_shape(value, sizes) for value in model.graph.input}
    inputs = _select_inputs_without_routing_ties(
        model, (_draw_inputs(shapes, seed) for seed in range(_CANDIDATE_COUNT))
    )
    outputs = runtime.run_model(reference, inputs)
    if not all(np.isfinite(output).all() for output in outputs) or np.std(outputs[0]) < 1e-3:
        raise ValueError(f"{reference} gives constant or non-finite outputs")
    return Sample(inputs, outputs)


def _select_inputs_without_routing_ties(model: onnx.ModelProto, candidates: Iterator[runtime.Feeds]) -> runtime.Feeds:
    """The candidate with the largest minimum TopK margin. At a near tie, any rounding selects another expert."""
    topk_nodes = [node for node in model.graph.node if node.op_type == "TopK"]
    if not topk_nodes:
        return next(candidates)
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    del probe.graph.output[:]
    names = dict.fromkeys(name for node in topk_nodes for name in (node.input[0], node.output[0]))
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = runtime.create_session(probe)

    def compute_min_margin(inputs: runtime.Feeds) -> float:
        values = dict(zip(names, runtime.run_model(session, inputs), strict=True))
        return min(_compute_topk_margin(values[node.input[0]], values[node.output[0]].shape[-1]) for node in topk_nodes)

    return max(candidates, key=compute_min_margin)


def _compute_topk_margin(scores: runtime.Array, k: int) -> float:
    """The smallest difference between the scores of rank `k` and `k` + 1, relative to the highest score."""
    if k == scores.shape[-1]:
        return math.inf
    ranked = -np.sort(-scores)
    return float(np.min((ranked[..., k - 1] - ranked[..., k]) / np.abs(ranked[..., 0])))


def _draw_inputs(shapes: dict[str, list[int]], seed: int) -> runtime.Feeds:
    random = np.random.default_rng(seed)
    return {name: _draw_input(name, shape, random) for name, shape in shapes.items()}


def _draw_input(name: str, shape: list[int], random: np.random.Generator) -> runtime.Array:
    if name.endswith("input_ids"):
        return random.integers(3, 100, shape)
    if name == "token_type_ids":
        return random.integers(0, 2, shape)
    if name == "position_ids":
        return np.broadcast_to(np.arange(shape[1]) + _PAST_LENGTH, shape)
    if name == "pixel_position_ids":
        rows, columns = np.divmod(np.arange(shape[1]), math.isqrt(shape[1]))
        return np.broadcast_to(np.stack([columns, rows], axis=-1), shape)
    if name.endswith("attention_mask"):
        # One padded token, so that the mask's fill value matters.
        return np.broadcast_to(np.arange(shape[1]) != 1, shape).astype(np.int64)
    return random.standard_normal(shape, np.float32)
