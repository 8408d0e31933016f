"""Builds transformers models and exports them with mobius or torch.onnx.export."""

# The exporters are not installed where types are checked.
# mypy: disable-error-code="import-not-found, untyped-decorator, misc"

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

import mobius
import onnx_ir
import torch
import transformers

from tools.exports.catalog import FLOAT32_HEAD, REFERENCE_VARIANT, WEIGHTLESS, Recipe, Source, get_variant_dtype
from tools.exports.inputs import make_sample


def export_recipe(recipe: Recipe) -> None:
    """Writes the recipe's directory atomically."""
    staging_directory = recipe.directory.with_suffix(".partial")
    shutil.rmtree(staging_directory, ignore_errors=True)
    for variant in (REFERENCE_VARIANT, *recipe.variants):
        if recipe.exporter == "mobius":
            _export_with_mobius(recipe.source, variant, staging_directory)
        else:
            _export_with_torch(
                recipe.source,
                variant,
                _prepare_model_path(staging_directory, "model", variant),
                recipe.exporter == "dynamo",
            )
    for reference in staging_directory.glob(f"*/{REFERENCE_VARIANT}.onnx"):
        make_sample(reference).save(reference.parent)
    staging_directory.rename(recipe.directory)


def _prepare_model_path(directory: Path, component: str, variant: str) -> Path:
    (directory / component).mkdir(parents=True, exist_ok=True)
    return directory / component / f"{variant}.onnx"


def _build_model(source: Source) -> transformers.PreTrainedModel:
    torch.manual_seed(0)
    auto_class = getattr(transformers, source.auto_class)
    if source.checkpoint:
        return auto_class.from_pretrained(source.checkpoint, dtype=torch.float32).eval()
    model = auto_class.from_config(transformers.AutoConfig.for_model(source.architecture, **source.config))
    _randomize_weights(model)
    return model.eval()


@torch.no_grad()
def _randomize_weights(model: torch.nn.Module) -> None:
    """Keeps activations near 1, so that every layer affects the output. The defaults are near 0."""
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if parameter.dim() <= 1 or name == "A_log":
                parameter.add_(torch.randn_like(parameter), alpha=0.1)
            else:
                fan_in = parameter[0].numel() if parameter.dim() > 3 else max(parameter.shape[1:])
                parameter.normal_(std=fan_in**-0.5)
            # Values that every type can represent, so that all variants have the same weights.
            parameter.copy_(parameter.bfloat16().half())


def _export_with_mobius(source: Source, variant: str, directory: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if not source.checkpoint:
            # For DeepSeek, mobius reads the fused expert weights that transformers keeps in memory.
            fused = source.architecture.startswith("deepseek")
            _build_model(source).save_pretrained(scratch, save_original_format=not fused)
        package = mobius.build(
            source.checkpoint or scratch,
            dtype=get_variant_dtype(variant),
            load_weights=not variant.endswith(WEIGHTLESS),
        )
        for component, model in package.items():
            model.graph.name = f"{source.architecture}/{component}"
            missing = [name for name, value in model.graph.initializers.items() if value.const_value is None]
            if missing and not variant.endswith(WEIGHTLESS):
                raise ValueError(f"mobius found no weights for {missing[:3]}")
            path = _prepare_model_path(directory, component, variant)
            onnx_ir.save(model, path, external_data=f"{path.name}.data" if source.checkpoint else None)


class _FirstOutputWrapper(torch.nn.Module):
    """Gives a transformers model the positional inputs and plain output that TorchScript needs."""

    def __init__(self, model: transformers.PreTrainedModel, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def _make_example_inputs(model: transformers.PreTrainedModel) -> dict[str, torch.Tensor]:
    if model.main_input_name == "pixel_values":
        side = getattr(model.config, "image_size", 32)
        return {"pixel_values": torch.randn(2, 3, side, side, dtype=model.dtype)}
    mask = torch.ones(2, 8, dtype=torch.int64)
    mask[1, -2:] = 0
    return {"input_ids": torch.randint(3, 100, (2, 8)), "attention_mask": mask}


def _export_with_torch(source: Source, variant: str, path: Path, dynamo: bool) -> None:
    model = _build_model(source)
    model.config.use_cache = False
    # Not model.to(): from_pretrained(dtype=...) leaves rotary frequencies in float32, too.
    float32_buffers = {name: buffer for name, buffer in model.named_buffers() if name.endswith("inv_freq")}
    model.to(getattr(torch, get_variant_dtype(variant)))
    for name, buffer in float32_buffers.items():
        model.get_buffer(name).data = buffer
    if variant.endswith(FLOAT32_HEAD):
        model.lm_head.float()
    inputs = _make_example_inputs(model)
    axes = {0: "batch", 1: "sequence_len"} if "input_ids" in inputs else {}
    if dynamo:
        shapes = dict.fromkeys(inputs, axes)
        torch.onnx.export(model, (), path, kwargs=inputs, dynamic_shapes=shapes, external_data=False, verbose=False)
    else:
        torch.onnx.export(
            _FirstOutputWrapper(model, list(inputs)).eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=["output"],
            dynamic_axes=dict.fromkeys(inputs, axes),
            dynamo=False,
        )
