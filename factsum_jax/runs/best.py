"""Decides which of a run's checkpoints is the best. Each carries its own validation figures."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.storage.files import write_json
from factsum_jax.storage.json_files import read_json

ITEM = "validation"  # Of a checkpoint. It is empty if its step was not validated.

Figures = dict[str, Any]


def stored_figures(checkpoint: Path) -> Figures | None:
    """Returns None for a checkpoint that has lost the item, or never had it."""
    try:
        return read_json(_file(checkpoint))
    except InputError:
        return None


def store_figures(checkpoint: Path, figures: Figures) -> None:
    """Adds the item to a finished checkpoint, as Orbax would have written it."""
    write_json(_file(checkpoint), figures)


def best_step(by_step: Mapping[int, Figures | None], metric: str) -> int | None:
    """Returns the best step among those validated on the latest rows. Of equals, the later wins."""
    measured = [(step, of) for step, of in sorted(by_step.items()) if of and metric in of]
    ranked = [
        (-figures[metric] if metric == "validation_loss" else figures[metric], step)
        for step, figures in measured
        if figures[metric] is not None
        and figures.get("validation_set") == measured[-1][1].get("validation_set")
    ]
    return max(ranked)[1] if ranked else None


def _file(checkpoint: Path) -> Path:
    return checkpoint / ITEM / "metadata"
