"""A tagger's settings. The defaults were chosen on dev sets, and are meant to be left alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from factsum_jax.console.errors import InputError
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import setting
from factsum_jax.storage.json_files import read_json
from factsum_jax.storage.paths import AnyPath


@dataclass(frozen=True)
class TaggerConfig:
    """Sizes are units in each direction. A layer of size 0 is left out."""

    cell: Literal["diagonal", "elman", "lstm"] = "diagonal"
    activation: Literal["relu", "tanh"] = "relu"  # Of the memory.
    embedding: int = setting(256, 1, 4097)
    spelling: int = setting(48, 1, 4097)
    gate: int = setting(64, 0, 4097)
    memory: int = setting(64, 1, 4097)
    layers: int = setting(2, 1, 9)
    recall: bool = True  # Whether the current word gates what is read from the memory.
    top: int = setting(48, 0, 4097)
    recurrent_top: bool = True
    dropout: float = setting(0.0, 0, 1)
    input_dropout: float = setting(0.3, 0, 1)
    word_dropout: float = setting(0.1, 0, 1)
    feature_dropout: float = setting(0.6, 0, 1)
    max_norm: float = setting(1.0, 0)  # 0 for none.
    learning_rate: float = setting(2e-3, 1e-9)
    max_epochs: int = setting(40, 1)
    patience: int = setting(5, 1)
    seed: int = setting(0, 0, 2**31)


_PLAIN: dict[str, Any] = {"gate": 0, "top": 0, "recall": False, "activation": "tanh"}
PRESETS = {
    "diagonal": TaggerConfig(),
    "elman": TaggerConfig(cell="elman", **_PLAIN),
    "lstm": TaggerConfig(cell="lstm", memory=128, layers=1, **_PLAIN),
}


def load_settings(name: AnyPath | None, overrides: Mapping[str, Any] | None) -> TaggerConfig:
    if name is None or name in PRESETS:
        config = PRESETS[str(name or "diagonal")]
    elif Path(name).is_file():
        config = updated(TaggerConfig(), read_json(Path(name)))
    else:
        raise InputError(f"{name} is not a JSON file, or one of: {', '.join(PRESETS)}.")
    return updated(config, overrides or {})
