"""Declares a tagger's settings. The defaults were chosen on dev sets, and are best left alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from factsum_jax.console.errors import InputError
from factsum_jax.settings.declaration import setting
from factsum_jax.settings.keys import updated
from factsum_jax.storage.json_files import read_json
from factsum_jax.storage.paths import AnyPath


@dataclass(frozen=True)
class TaggerConfig:
    """A size counts the units in each direction. A layer of size 0 is left out."""

    cell: Literal["diagonal", "elman", "lstm"] = setting("diagonal", "the memory's recurrence")
    activation: Literal["relu", "tanh"] = setting("relu", "the memory's activation")
    embedding: int = setting(256, "the size of a word's embedding", low=1, high=4097)
    spelling: int = setting(48, "the size of a spelling feature's embedding", low=1, high=4097)
    gate: int = setting(64, "the size of the layer that feeds the memory", high=4097)
    memory: int = setting(64, "the size of each layer of the memory", low=1, high=4097)
    layers: int = setting(2, "layers in the memory", low=1, high=9)
    recall: bool = setting(True, "whether the current word gates what is read from the memory")
    top: int = setting(48, "the size of the top layer", high=4097)
    recurrent_top: bool = setting(True, "whether the top layer is recurrent")
    dropout: float = setting(0.0, "dropout between layers", high=1)
    input_dropout: float = setting(0.3, "dropout before the embedding layer", high=1)
    word_dropout: float = setting(0.1, "the share of words that lose their vector", high=1)
    feature_dropout: float = setting(0.6, "dropout of the features of a word's letters", high=1)
    max_norm: float = setting(1.0, "the radius of the max-norm constraint; 0 for none")
    learning_rate: float = setting(2e-3, "Adam's learning rate", low=1e-9)
    max_epochs: int = setting(40, "the most epochs to train for", low=1)
    patience: int = setting(5, "epochs without a better dev F1 that end training", low=1)
    seed: int = setting(0, "the seed of the weights, the shuffle and dropout", high=2**31)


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
