"""Inputs for an export, and the outputs that its float32 variant gives for them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tools.oracle import runtime


@dataclass(frozen=True)
class Sample:
    inputs: runtime.Feeds
    outputs: list[runtime.Array]

    @staticmethod
    def load(directory: Path) -> Sample:
        with np.load(directory / "inputs.npz") as inputs, np.load(directory / "outputs.npz") as outputs:
            return Sample(dict(inputs), list(outputs.values()))

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        np.savez(directory / "inputs.npz", allow_pickle=False, **self.inputs)
        np.savez(directory / "outputs.npz", *self.outputs)

    def compute_error(self, model: runtime.Model) -> float:
        return runtime.compute_relative_error(runtime.run_model(model, self.inputs), self.outputs)


def get_sample_directory(model: Path) -> Path:
    """The directory of the sample of a model in testdata/."""
    return model.parent / "samples" / model.stem
