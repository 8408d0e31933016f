"""Multiplies a transformer's residual stream by a power of two, which leaves its float32 outputs unchanged."""

# mypy: disable-error-code="import-not-found, import-untyped, misc"

from __future__ import annotations

import math
import re

import torch

_FLOAT16_MAX = 65504
_STREAM_WRITER = re.compile(r"\.(o|wo|o_proj|out_proj|down_proj|fc2|output\.dense)$")
_POST_NORM_STREAM_READER = re.compile(r"\.(query|key|value|[qkv]_proj|fc1|intermediate\.dense)$")
_FIRST_BLOCK = re.compile(r"(?<!\d)\.(layers?|block)\.0$")


def _list_norms(model: torch.nn.Module) -> list[torch.nn.Module]:
    return [module for module in model.modules() if type(module).__name__.endswith("Norm")]


def _scale_parameters(module: torch.nn.Module, factor: float) -> None:
    for parameter in module.parameters():
        parameter.mul_(factor)


def _scale_stream(model: torch.nn.Module, factor: float, post_norm: bool) -> None:
    norms = _list_norms(model)
    for name, module in model.named_modules():
        if _STREAM_WRITER.search(name):
            _scale_parameters(module, factor)
        elif post_norm and _POST_NORM_STREAM_READER.search(name):
            module.weight.div_(factor)
        elif not post_norm and _FIRST_BLOCK.search(name):
            module.register_forward_pre_hook(lambda _, inputs: (inputs[0] * factor, *inputs[1:]))
    # A post-norm stream starts at the embeddings' norm, and each norm but the last writes it.
    for norm in norms[:-1] if post_norm else []:
        _scale_parameters(norm, factor)
    for norm in norms[1:] if post_norm else norms:
        attribute = "eps" if hasattr(norm, "eps") else "variance_epsilon"
        setattr(norm, attribute, getattr(norm, attribute) * factor**2)


def scale_until_overflow(model: torch.nn.Module, inputs: tuple[torch.Tensor, ...], post_norm: bool) -> None:
    """Applies the smallest factor of at least 2 with which a norm's input exceeds float16 on `inputs`."""
    peaks: list[float] = []
    hooks = [
        norm.register_forward_pre_hook(lambda _, values: peaks.append(float(values[0].abs().max())))
        for norm in _list_norms(model)
    ]
    with torch.no_grad():
        expected = model(*inputs)
        for hook in hooks:
            hook.remove()
        _scale_stream(model, 2.0 ** max(1, math.ceil(math.log2(_FLOAT16_MAX / max(peaks)))), post_norm)
        torch.testing.assert_close(model(*inputs), expected, rtol=1e-3, atol=1e-3)
