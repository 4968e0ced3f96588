"""Reads pretrained weights from safetensors or a Flax msgpack, and writes ours for transformers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
import safetensors
from flax import nnx, serialization, traverse_util

from factsum_jax.console.errors import InputError
from factsum_jax.models.architecture import Architecture, Tensors
from factsum_jax.models.build import abstract_model, random_params
from factsum_jax.models.layers import has_row_per_token
from factsum_jax.models.losses.bio_head import BioHead

# A tied table is saved under any one of its names.
_TIED = ("shared", "encoder.embed_tokens", "decoder.embed_tokens", "lm_head")
_LIKENESS = 0.8  # The correlation of a new character's embedding with its relatives'.


def initial_params(config: Architecture, files: Sequence[Path], seed: int, rows: int) -> nnx.State:
    """Reads the weights in `files`, whose vocabulary has `rows` entries. The BIO head is random.

    With no files, all the weights are random. Those from files stay NumPy arrays, so that they are
    copied only once, to the devices that use them.
    """
    if not files:
        return jax.jit(random_params, static_argnums=0)(config, jax.random.key(seed))
    tensors = {name: tensor for file in files for name, tensor in _read(file)}
    tensors = replace(config, vocab=rows).after_reading(tensors)
    if tied := [tensors[f"{name}.weight"] for name in _TIED if f"{name}.weight" in tensors]:
        tensors = {"shared.weight": tied[0], "lm_head.weight": tied[0]} | tensors
    params = abstract_model(replace(config, bio_head=False))[1]
    for path, param in nnx.to_flat_state(params):
        shape = (rows, *param.shape[1:]) if has_row_per_token(param) else param.shape
        name = config.weight_name(path)
        tensor = _take(tensors, name, path[-1] == "kernel", shape, files[0].parent)
        if shape != param.shape:
            padding = np.zeros((config.padded_vocab - rows, *shape[1:]), np.float32)
            tensor = np.concatenate([tensor, padding])
        param.set_value(tensor)
    if config.bio_head:
        params["bio_head"] = _new_head(config, jax.random.key(seed))
    return params


@partial(jax.jit, static_argnums=0)  # One program compiles sooner than one for each initialiser.
def _new_head(config: Architecture, key: jax.Array) -> nnx.State:
    return nnx.state(BioHead(config, nnx.Rngs(key)))


def start_new_tokens(params: nnx.State, known: int, new: Sequence[int], like: int) -> None:
    """Gives a target format's new tokens the embedding of the token `like`, in place.

    The model has `known` tokens. Any id between those and a new one starts in the same way.
    """
    for _, param in nnx.to_flat_state(params) if new else ():
        if has_row_per_token(param):
            table = np.array(param.get_value())
            table[min(known, *new) : max(new) + 1] = table[like]
            param.set_value(table)


def start_characters(params: nnx.State, known: int, relatives: Mapping[int, list[int]]) -> None:
    """Initialises each new character's embeddings near those of its relatives, in place.

    A copy would take half of its relative's probability, and the mean embedding could never be the
    argmax. So noise is mixed in, to give a new row a new direction and the old rows' usual norm.
    """
    random = np.random.RandomState(0)
    for _, param in nnx.to_flat_state(params) if relatives else ():
        if has_row_per_token(param):
            table = np.array(param.get_value())
            mean, spread = table[:known].mean(0), table[:known].std(0)
            for token, like in relatives.items():
                noise = np.sqrt(1 - _LIKENESS**2) * spread * random.standard_normal(mean.shape)
                table[token] = mean + _LIKENESS * (table[like].mean(0) - mean) + noise
            param.set_value(table)


def transformers_tensors(config: Architecture, params: nnx.State) -> Tensors:
    """Returns the weights as transformers saves them, with no BIO head or padded vocabulary."""
    tensors = {}
    for path, param in nnx.to_flat_state(params):
        if path[0] != "bio_head":
            tensor = np.asarray(param.get_value())
            tensor = tensor[: config.vocab] if has_row_per_token(param) else tensor
            tensor = tensor.T if path[-1] == "kernel" else tensor
            tensors[config.weight_name(path)] = np.ascontiguousarray(tensor)
    return config.before_writing(tensors)


def _take(
    tensors: dict[str, np.ndarray], name: str, transpose: bool, shape: tuple[int, ...], folder: Path
) -> np.ndarray:
    cure = "Use the weights that were saved with this config.json."
    if name not in tensors:
        raise InputError(f"The weights in {folder} have no {name}. {cure}")
    tensor = tensors.pop(name).astype(np.float32, copy=False)
    tensor = tensor.T if transpose else tensor
    if tensor.shape != shape:
        raise InputError(f"In {folder}, {name} has the shape {tensor.shape}, not {shape}. {cure}")
    return tensor


def _read(file: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yields a file's tensors as PyTorch names and lays them out, whichever format holds them."""
    try:
        if file.suffix == ".safetensors":
            with safetensors.safe_open(file, "numpy") as tensors:
                for name in list(tensors.keys()):
                    yield name, tensors.get_tensor(name)
        else:
            tree = serialization.msgpack_restore(file.read_bytes())
            for (*parents, leaf), tensor in traverse_util.flatten_dict(tree).items():
                last = "weight" if leaf in ("kernel", "scale", "embedding") else leaf
                name = ".".join([*parents, last])
                yield name, tensor.T if leaf == "kernel" else tensor
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot read {file}: {error}. Fetch or save it again.") from error
