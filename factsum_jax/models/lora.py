"""LoRA (Hu et al. 2021) freezes a model, and trains a low-rank update to each of its dense layers:

    y = x W + (alpha / rank) x A B

A starts random and B at zero, so training starts from the frozen model. The BIO head is trained
too, and so are the embeddings of new tokens, since the embedding table has no adapter.
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from factsum_jax.models.architecture import Lora
from factsum_jax.models.layers import Adapter, Dense, Embedding, NewRows, has_row_per_token

_ADDED = nnx.Any(nnx.PathContains("adapter"), nnx.PathContains("new_rows"))
_TRAINED = nnx.Any(_ADDED, nnx.PathContains("bio_head"))


def add_adapters(model: nnx.Module, lora: Lora, rngs: nnx.Rngs) -> None:
    """Gives an adapter to each dense layer in the stacks, whatever the family."""
    for path, module in list(nnx.iter_modules(model)):
        if isinstance(module, Dense) and "layers" in path:
            module.adapter = Adapter(module.kernel, lora.rank, lora.alpha / lora.rank, rngs)
        elif isinstance(module, Embedding) and has_row_per_token(module.table) and lora.new_tokens:
            module.new_rows = NewRows(module.table, lora.new_tokens)


def split_trained(params: nnx.State, lora: Lora | None) -> tuple[nnx.State, nnx.State]:
    """Splits the parameters into trained and frozen ones. Without LoRA, all are trained."""
    if lora is None:
        return params, nnx.State({})
    trained, frozen = nnx.split_state(params, _TRAINED, ...)
    return trained, frozen


def start_from(base: nnx.State, new: nnx.State, lora: Lora) -> nnx.State:
    """Adds the adapters in `new` to `base`. New tokens' embeddings are copied from `base`."""
    added = nnx.filter_state(new, _ADDED)
    for path, param in nnx.to_flat_state(added):
        if "new_rows" in path:
            table = _at(base, path[:-2])["table"].get_value()
            param.set_value(table[list(lora.new_tokens), :])
    return nnx.merge_state(base, added)


def merged(params: nnx.State, lora: Lora | None) -> nnx.State:
    """Merges each adapter into its layer's weights, and returns parameters with no adapters."""
    if lora is None:
        return params
    plain = jax.tree.map(lambda x: x, nnx.split_state(params, _ADDED, ...)[1])  # Copy the state.
    for (*parents, _), param in nnx.to_flat_state(plain):
        layer, weight = _at(params, parents), param.get_value()
        if "adapter" in layer and param.ndim == 2:
            a, b = (layer["adapter"][name].get_value() for name in "ab")
            update = jnp.matmul(a, b, precision="highest")
            param.set_value(weight + lora.alpha / lora.rank * update)
        elif "new_rows" in layer:
            rows = layer["new_rows"]["rows"].get_value()
            param.set_value(jnp.asarray(weight).at[jnp.array(lora.new_tokens)].set(rows))
    return plain


def _at(params: Any, path: Any) -> Any:
    return _at(params[path[0]], path[1:]) if path else params
