"""Pre-processing, sampling and post-processing of detection and segmentation models."""

from __future__ import annotations

import numpy as np

from tools.differential.builder import ROWS, WIDTH, GraphBuilder, Tensor
from tools.differential.idioms.registry import Role, register_idiom


def _add_boxes(graph: GraphBuilder, count: int) -> Tensor:
    """An input of [x1, y1, x2, y2] rows in pixels, which overlap."""
    corners = graph.draw_uniform(200, 215, count, 2)
    return graph.add_input(np.concatenate([corners, corners + graph.draw_uniform(15, 40, count, 2)], axis=1))


def _compute_area(boxes: Tensor) -> Tensor:
    return (boxes.slice(2, 3) - boxes.slice(0, 1)) * (boxes.slice(3, 4) - boxes.slice(1, 2))


@register_idiom()
def build_pixel_normalization(graph: GraphBuilder, x: Tensor) -> Tensor:
    pixels = graph.add_input(graph.draw_integers(0, 256, ROWS, WIDTH).astype(np.uint8)).to_float()
    return x + (pixels / 255.0 - graph.draw_uniform(0.4, 0.5, ROWS, 1)) / graph.draw_uniform(0.2, 0.25, ROWS, 1)


@register_idiom()
def build_pixel_energy(graph: GraphBuilder, x: Tensor) -> Tensor:
    pixels = graph.add_input(graph.draw_integers(0, 256, ROWS, WIDTH).astype(np.uint8)).to_float()
    return x * (graph.ReduceSum(graph.Pow(pixels, 2.0), axes=[-1]) / 1.4e6)


@register_idiom()
def build_squeeze_excitation(graph: GraphBuilder, x: Tensor) -> Tensor:
    image = x.reshape(1, 32, 4, 4)
    return (
        image * graph.HardSigmoid(graph.Conv(graph.GlobalAveragePool(image), graph.draw_normal(32, 32, 1, 1)))
    ).reshape(ROWS, WIDTH)


@register_idiom()
def build_resize_by_scales(graph: GraphBuilder, x: Tensor) -> Tensor:
    enlarged = graph.Resize(x.reshape(1, 8, 8, 8), None, [1.0, 1.0, 2.0, 2.0], mode="linear")
    return graph.MaxPool(enlarged, kernel_shape=[2, 2], strides=[2, 2]).reshape(ROWS, WIDTH)


@register_idiom()
def build_resize_by_computed_size(graph: GraphBuilder, x: Tensor) -> Tensor:
    image = x.reshape(1, 8, 8, 8)
    sizes = graph.Floor(graph.Shape(image).to_float() * [1.0, 1.0, 1.4999, 1.4999]).to_int64()
    enlarged = graph.Resize(image, None, None, sizes, mode="linear")
    return graph.Resize(enlarged, None, None, [1, 8, 8, 8], mode="linear").reshape(ROWS, WIDTH)


@register_idiom()
def build_transposed_convolution(graph: GraphBuilder, x: Tensor) -> Tensor:
    weight = graph.draw_normal(32, 8, 2, 2, scale=0.2)
    return graph.ConvTranspose(x.reshape(1, 32, 4, 4), weight, strides=[2, 2]).reshape(ROWS, WIDTH)


@register_idiom()
def build_optical_flow_warp(graph: GraphBuilder, x: Tensor) -> Tensor:
    columns = (graph.Range(0, ROWS * WIDTH, 1).to_float() + graph.Tanh(x).reshape(-1)) / 255.5 - 1.0
    grid = graph.Concat(columns.reshape(1, 1, -1, 1), np.zeros((1, 1, ROWS * WIDTH, 1)), axis=-1)
    return graph.GridSample(x.reshape(1, 1, 1, -1), grid, align_corners=1).reshape(ROWS, WIDTH)


@register_idiom()
def build_grid_sample_input(graph: GraphBuilder, x: Tensor) -> Tensor:
    grid = graph.add_input(graph.draw_uniform(-1, 1, 1, ROWS, WIDTH, 2))
    return graph.GridSample(x.reshape(1, 1, 1, -1), grid).reshape(ROWS, WIDTH)


@register_idiom(max_opset=21)
def build_roi_align(graph: GraphBuilder, x: Tensor) -> Tensor:
    """The CPU provider has no RoiAlign kernel at opset 22."""
    left = graph.draw_uniform(200, 240, ROWS, 1)
    boxes = graph.add_input(np.concatenate([left, 0 * left, left + 16, 0 * left + 0.5], axis=1))
    attributes = {"output_height": 1, "output_width": WIDTH, "spatial_scale": 2.0, "sampling_ratio": 1}
    return graph.RoiAlign(x.reshape(1, 1, 1, -1), boxes, np.zeros(ROWS, np.int64), **attributes).reshape(ROWS, WIDTH)


@register_idiom()
def build_bilinear_lookup(graph: GraphBuilder, x: Tensor) -> Tensor:
    coordinates = graph.add_input(graph.draw_uniform(0, 1, ROWS, WIDTH)) * 510.0
    lower = graph.Floor(coordinates)
    fraction, indices, flat = coordinates - lower, lower.to_int64(), x.reshape(-1)
    return graph.Gather(flat, indices) * (1.0 - fraction) + graph.Gather(flat, indices + 1) * fraction


@register_idiom()
def build_inverse_sigmoid(graph: GraphBuilder, x: Tensor) -> Tensor:
    probabilities = graph.Clip(graph.Sigmoid(x * 3.0), 1e-5, 1 - 1e-5)
    return graph.Log(probabilities / (1.0 - probabilities)) / 3.0


@register_idiom()
def build_sine_position_embedding(graph: GraphBuilder, x: Tensor) -> Tensor:
    columns = graph.CumSum(graph.add_input(np.ones((ROWS, 1), bool)).to_float(), 0)
    angles = columns / (columns.slice(ROWS - 1, ROWS, axis=0) + 1e-6) * (2 * np.pi)
    return x + graph.Sin(angles / 10000 ** np.linspace(0, 1, WIDTH))


@register_idiom()
def build_box_area_feature(graph: GraphBuilder, x: Tensor) -> Tensor:
    return x * graph.Sqrt(_compute_area(_add_boxes(graph, ROWS) * 16.0)) / 400.0


@register_idiom()
def build_pyramid_level_assignment(graph: GraphBuilder, x: Tensor) -> Tensor:
    levels = graph.Floor(
        4.0 + graph.Log(graph.Sqrt(_compute_area(_add_boxes(graph, ROWS) * 12.0)) / 224.0 + 1e-6) / float(np.log(2))
    )
    return x * graph.Gather(graph.draw_uniform(0.5, 2, 8), levels.to_int64())


@register_idiom(Role.HEAD)
def build_yolo_box_decoding(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    offsets = graph.Sigmoid(x @ graph.draw_weight(WIDTH, 4)) * 2.0
    centers = (offsets.slice(0, 2) - 0.5 + graph.draw_integers(0, 80, ROWS, 2).astype(np.float32)) * 16.0
    sizes = graph.Pow(offsets.slice(2, 4), 2.0) * graph.draw_uniform(5, 30, ROWS, 2)
    boxes = graph.Concat(centers - sizes / 2.0, centers + sizes / 2.0, axis=-1)
    return [boxes, _compute_area(boxes)]


@register_idiom(Role.HEAD)
def build_anchor_box_decoding(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    sizes = graph.Exp(graph.Min(x @ graph.draw_weight(WIDTH, 2) / 5.0, 4.135)) * graph.draw_uniform(200, 500, ROWS, 2)
    return [sizes, graph.ReduceProd(sizes, axes=[-1])]


@register_idiom(Role.HEAD)
def build_distribution_focal_decoding(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    return [graph.Softmax(x.reshape(ROWS, 4, 16)) @ np.arange(16.0).reshape(16, 1) * 32.0]


@register_idiom(Role.HEAD)
def build_batched_non_max_suppression(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    offsets = graph.add_input(graph.draw_integers(78, 80, ROWS, 1)).to_float() * 7680.0
    boxes = (_add_boxes(graph, ROWS) + graph.Tanh(x.slice(0, 4)) + offsets).reshape(1, ROWS, 4)
    scores = graph.add_input(graph.draw_uniform(0.1, 1, 1, 1, ROWS))
    return [graph.NonMaxSuppression(boxes, scores, [ROWS], [0.4], [0.05])]


@register_idiom(Role.HEAD)
def build_detections_with_class_ids(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    class_ids = graph.add_input(graph.draw_integers(2049, 21000, ROWS, 1)).to_float()
    detections = graph.Concat(graph.Sigmoid(x @ graph.draw_weight(WIDTH, 5)), class_ids, axis=-1)
    return [detections.slice(0, 5), detections.slice(5, 6)]


@register_idiom(Role.HEAD)
def build_intersection_over_union(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    first, second = (_add_boxes(graph, ROWS) * 10.0 + x.slice(start, start + 4) for start in (0, 4))
    sides = graph.Relu(graph.Min(first, second).slice(2, 4) - graph.Max(first, second).slice(0, 2))
    overlap = graph.ReduceProd(sides, axes=[-1])
    return [overlap / (_compute_area(first) + _compute_area(second) - overlap + 1e-7)]


@register_idiom(Role.HEAD)
def build_heatmap_coordinates(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    indices = (graph.ArgMax(x, axis=-1) + graph.add_input(graph.draw_integers(3000, 6000, ROWS, 1))).to_float()
    rows = graph.Floor(indices / 96.0)
    return [rows, indices - rows * 96.0]


@register_idiom(Role.HEAD)
def build_depth_from_disparity(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    return [1.0 / (graph.Sigmoid(x * 2.0 - 9.0) + 1e-6)]
