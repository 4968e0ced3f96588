"""factsum trains summarisers that do not invent names, and measures how often any summariser does.

The names in `__all__` are the public interface, and every submodule is private. Each name is
imported on first use, so that scoring loads no JAX and the models load no spaCy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from factsum_jax.console.forks import delaying_forks

if TYPE_CHECKING:
    from factsum_jax.commands.export import export
    from factsum_jax.commands.fetch import fetch
    from factsum_jax.commands.plan import plan
    from factsum_jax.commands.run import run
    from factsum_jax.console.errors import InputError
    from factsum_jax.decoding.generate import generate
    from factsum_jax.decoding.pipeline import Summary
    from factsum_jax.decoding.summarizer import Summarizer
    from factsum_jax.entities.checker import is_supported
    from factsum_jax.entities.recognisers.finder import Entity
    from factsum_jax.records.preparing.filter_file import filter_file
    from factsum_jax.records.preparing.prepare import prepare
    from factsum_jax.scoring.check import Check, CheckedEntity, check, repair
    from factsum_jax.scoring.score import score, score_file
    from factsum_jax.settings.presets import default_config
    from factsum_jax.sweeps.sweep import sweep
    from factsum_jax.tagger.tagging import Tagger, tag_file
    from factsum_jax.tagger.training import evaluate_tagger, train_tagger
    from factsum_jax.training.max_norm import max_norm
    from factsum_jax.training.train import train

__version__ = "0.1.0"  # A checkout that is not installed has no metadata to read it from.
__all__ = [
    "Check",
    "CheckedEntity",
    "Entity",
    "InputError",
    "Summarizer",
    "Summary",
    "Tagger",
    "check",
    "default_config",
    "evaluate_tagger",
    "export",
    "fetch",
    "filter_file",
    "generate",
    "is_supported",
    "max_norm",
    "plan",
    "prepare",
    "repair",
    "run",
    "score",
    "score_file",
    "sweep",
    "tag_file",
    "train",
    "train_tagger",
]

_HOMES = {
    "Check": "scoring.check",
    "CheckedEntity": "scoring.check",
    "Entity": "entities.recognisers.finder",
    "InputError": "console.errors",
    "Summarizer": "decoding.summarizer",
    "Summary": "decoding.pipeline",
    "Tagger": "tagger.tagging",
    "check": "scoring.check",
    "default_config": "settings.presets",
    "evaluate_tagger": "tagger.training",
    "export": "commands.export",
    "fetch": "commands.fetch",
    "filter_file": "records.preparing.filter_file",
    "generate": "decoding.generate",
    "is_supported": "entities.checker",
    "max_norm": "training.max_norm",
    "plan": "commands.plan",
    "prepare": "records.preparing.prepare",
    "repair": "scoring.check",
    "run": "commands.run",
    "score": "scoring.score",
    "score_file": "scoring.score",
    "sweep": "sweeps.sweep",
    "tag_file": "tagger.tagging",
    "train": "training.train",
    "train_tagger": "tagger.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with delaying_forks():  # A child would wait for ever on a module that is half imported.
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
