"""Saves and loads a tagger's folder, which holds all that it needs."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from safetensors.numpy import load_file, save_file

from factsum_jax.console.errors import InputError
from factsum_jax.kernels.device import host_device
from factsum_jax.kernels.startup import start_devices
from factsum_jax.settings.keys import updated
from factsum_jax.storage.files import sha256, write_json
from factsum_jax.storage.json_files import read_json
from factsum_jax.tagger.description import FORMAT, TAGGER, TAGGER_PARTS, VERSION, describe
from factsum_jax.tagger.inputs.spelling import SpellingFeatures
from factsum_jax.tagger.inputs.vectors import Vectors
from factsum_jax.tagger.model import Model, TaggerSpec
from factsum_jax.tagger.settings import TaggerConfig

_WEIGHTS, _VECTORS, _SPELLING = TAGGER_PARTS


def save(model: Model, folder: Path, training: dict[str, Any]) -> None:
    spec = model.spec
    weights = {_name(path): np.asarray(p[...]) for path, p in nnx.to_flat_state(model.params)}
    save_file(weights, folder / _WEIGHTS)
    save_file(spec.vectors._asdict(), folder / _VECTORS)
    write_json(folder / _SPELLING, {"features": spec.spelling.known})
    for name in _WEIGHTS, _VECTORS:  # safetensors writes them with mode 600.
        shutil.copymode(folder / _SPELLING, folder / name)
    description = {
        "format": FORMAT,
        "version": VERSION,
        "lang": spec.lang,
        "types": spec.types,
        "config": asdict(spec.config),
        "training": training,
        "sha256": {name: sha256(folder / name) for name in TAGGER_PARTS},
    }
    write_json(folder / TAGGER, description)


def load(folder: Path) -> Model:
    description = describe(folder)
    start_devices()
    for part in (folder / name for name in TAGGER_PARTS):
        if not part.is_file() or sha256(part) != description["sha256"].get(part.name):
            raise _damaged(part)
    spec = TaggerSpec(
        updated(TaggerConfig(), description["config"]),
        description["lang"],
        description["types"],
        SpellingFeatures(read_json(folder / _SPELLING)["features"]),
        Vectors(**load_file(folder / _VECTORS)),
    )
    with jax.default_device(host_device()):
        graph, params = nnx.split(nnx.eval_shape(spec.network))
    weights = load_file(folder / _WEIGHTS)
    for path, param in nnx.to_flat_state(params):
        if np.shape(weights.get(_name(path), ())) != param.shape:
            raise _damaged(folder / TAGGER)
        param.set_value(weights[_name(path)])
    return Model(spec, graph, params)


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged. Restore it, or train again.")


def _name(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))
