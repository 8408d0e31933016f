"""The table of idioms.

An idiom is a function of a builder and an activation: a float32 [ROWS, WIDTH] tensor with values of order 1. A LAYER
or an INNER idiom returns another activation. A HEAD idiom returns a list of graph outputs.

A discontinuous operator (Floor, Equal, a cast to an integer) should read a graph input, not the activation. Otherwise
any rounding changes the result, and the sample is discarded as ill-conditioned.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from tools.differential.builder import GraphBuilder, Tensor

BuildFunction = Callable[[GraphBuilder, Tensor], Tensor | list[Tensor]]
_Function = TypeVar("_Function", bound=BuildFunction)


class Role(enum.Enum):
    LAYER = enum.auto()  # A heavy layer, which separates the other idioms.
    INNER = enum.auto()  # Before, between or after the heavy layers.
    HEAD = enum.auto()  # Post-processing, which ends in graph outputs.


@dataclass(frozen=True)
class Idiom:
    build: BuildFunction
    role: Role
    min_opset: int
    max_opset: int


IDIOMS: dict[str, Idiom] = {}


def register_idiom(
    role: Role = Role.INNER, min_opset: int = 17, max_opset: int = 23
) -> Callable[[_Function], _Function]:
    """Registers the function `build_NAME` as the idiom NAME."""

    def register(function: _Function) -> _Function:
        IDIOMS[function.__name__.removeprefix("build_")] = Idiom(function, role, min_opset, max_opset)
        return function

    return register
