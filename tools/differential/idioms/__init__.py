"""Fragments of real exports, by field. Importing a module registers its idioms."""

from . import audio, classical, diffusion, language, layers, normalization, quantized, vision  # noqa: F401
from .registry import IDIOMS, Role

__all__ = ["IDIOMS", "Role"]
