"""Published weights, from safetensors or a Flax msgpack, under our names, and back again."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
import safetensors
from flax import nnx, serialization, traverse_util

from factsum_jax.console.errors import InputError
from factsum_jax.models.architecture import Architecture, BartConfig
from factsum_jax.models.bart import Bart
from factsum_jax.models.bio_head import BioHead
from factsum_jax.models.encoder_decoder import EncoderDecoder
from factsum_jax.models.names import published_name
from factsum_jax.models.t5 import T5

_BY_TOKEN = ("embedding", "head", "logit_bias")
# A tied table is saved under any one of its names.
_TIED = ("shared", "encoder.embed_tokens", "decoder.embed_tokens", "lm_head")


def build(config: Architecture, rngs: nnx.Rngs) -> EncoderDecoder:
    return Bart(config, rngs) if isinstance(config, BartConfig) else T5(config, rngs)


def abstract_model(config: Architecture) -> tuple[nnx.GraphDef, nnx.State]:
    """The model's graph and the shapes of its parameters, with no memory behind them."""
    return nnx.split(nnx.eval_shape(lambda: build(config, nnx.Rngs(0))))


def random_params(config: Architecture, key: jax.Array) -> nnx.State:
    return nnx.state(build(config, nnx.Rngs(key)))


def initial_params(config: Architecture, files: Sequence[Path], seed: int, rows: int) -> nnx.State:
    """The weights in `files`, whose vocabulary has `rows` entries. What is new is random.

    Those from files are still NumPy's, so that they are copied only once, to where they are used.
    """
    if not files:
        return jax.jit(random_params, static_argnums=0)(config, jax.random.key(seed))
    tensors = {name: tensor for file in files for name, tensor in _read(file)}
    if tied := [tensors[f"{name}.weight"] for name in _TIED if f"{name}.weight" in tensors]:
        tensors = {"shared.weight": tied[0], "lm_head.weight": tied[0]} | tensors
    tensors["final_logits_bias"] = tensors.get("final_logits_bias", np.zeros(rows)).ravel()
    params = abstract_model(config)[1]
    if config.bio_head:
        params["bio_head"] = nnx.state(BioHead(config, nnx.Rngs(seed)))
    for path, param in nnx.to_flat_state(params):
        if path[0] != "bio_head":
            shape = (rows, *param.shape[1:]) if path[0] in _BY_TOKEN else param.shape
            name = published_name(config, path)
            tensor = _take(tensors, name, path[-1] == "kernel", shape, files[0].parent)
            if shape != param.shape:
                padding = np.zeros((config.padded_vocab - rows, *shape[1:]), np.float32)
                tensor = np.concatenate([tensor, padding])
            param.set_value(tensor)
    return params


def start_separator(params: nnx.State, first_new: int, separator: int, eos: int) -> None:
    """JAENS's separator starts as `</s>`, which also ends a text, and so does any id below it that
    is new. From the average token, a short run never learns to write it."""
    for path, param in nnx.to_flat_state(params):
        if path[0] in _BY_TOKEN:
            table = np.array(param.get_value())
            table[min(first_new, separator) : separator + 1] = table[eos]
            param.set_value(table)


def published_tensors(config: Architecture, params: nnx.State) -> dict[str, np.ndarray]:
    """As transformers saves them: without the BIO head, or the rows that pad the vocabulary."""
    tensors, prefix = {}, "model." if isinstance(config, BartConfig) else ""
    for path, param in nnx.to_flat_state(params):
        name, tensor = published_name(config, path), np.asarray(param.get_value())
        tensor = tensor[: config.vocab] if path[0] in _BY_TOKEN else tensor
        if path[0] == "logit_bias":
            tensors[name] = tensor[None]
        elif path[0] != "bio_head":
            tensors[prefix + name] = np.ascontiguousarray(
                tensor.T if path[-1] == "kernel" else tensor
            )
    return tensors


def _take(
    tensors: dict[str, np.ndarray], name: str, turn: bool, shape: tuple[int, ...], folder: Path
) -> np.ndarray:
    cure = "Use the weights that were saved with this config.json."
    if name not in tensors:
        raise InputError(f"The weights in {folder} have no {name}. {cure}")
    tensor = tensors.pop(name).astype(np.float32, copy=False)
    tensor = tensor.T if turn else tensor
    if tensor.shape != shape:
        raise InputError(f"In {folder}, {name} has the shape {tensor.shape}, not {shape}. {cure}")
    return tensor


def _read(file: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Tensors as PyTorch names and lays them out, whichever format holds them."""
    try:
        if file.suffix == ".safetensors":
            with safetensors.safe_open(file, "numpy") as tensors:
                for name in list(tensors.keys()):
                    yield name.removeprefix("model."), tensors.get_tensor(name)
        else:
            tree = serialization.msgpack_restore(file.read_bytes())
            for (*parents, leaf), tensor in traverse_util.flatten_dict(tree).items():
                last = "weight" if leaf in ("kernel", "scale", "embedding") else leaf
                name = ".".join([*parents, last]).removeprefix("model.")
                yield name, tensor.T if leaf == "kernel" else tensor
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot read {file}: {error}. Fetch or save it again.") from error
