"""Runs the encoder of spaCy's standard NER in NumPy, with the same weights.

This avoids Thinc's backward-pass bookkeeping, and embeds each distinct word only once.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from spacy.tokens import Doc

_EMBEDDING = "maxout>>layernorm>>dropout"
_CONVOLUTION = "residual(expand_window>>maxout>>layernorm>>dropout)"


def is_usual_encoder(model: Any) -> bool:
    """Says whether a model is hash embeddings, maxout convolutions over 3 tokens, and a linear."""
    if [layer.name for layer in model.layers[1:]] != ["list2array", "linear"]:
        return False
    parts = model.layers[0].layers
    if len(parts) != 2 or len(parts[0].layers) != 5 or "static_vectors" in parts[0].name:
        return False
    convolutions = parts[1].layers[0].layers
    windows = (node.attrs["window_size"] for node in _named(parts[1], "expand_window"))
    return (
        parts[0].layers[3].layers[0].name == _EMBEDDING
        and {layer.name for layer in convolutions} == {_CONVOLUTION}
        and set(windows) == {1}
    )


def _named(model: Any, name: str) -> list[Any]:
    return [node for node in model.walk(order="dfs_pre") if node.name == name]


class Encoder:
    def __init__(self, model: Any) -> None:
        embed, encode = model.layers[0].layers
        self._columns = embed.layers[0].attrs["columns"]
        self._hash_embeddings, self._padding = embed.layers[2].layers[0], encode.attrs["pad"]
        self._mix = _Maxout(embed.layers[3])
        self._convolutions = [_Maxout(layer) for layer in encode.layers[0].layers]
        self._linear = model.layers[2]

    def __call__(self, docs: Sequence[Doc]) -> Float[np.ndarray, "tokens features"]:
        features = np.concatenate([doc.to_array(self._columns) for doc in docs])
        words = np.concatenate([doc.to_array("ORTH") for doc in docs])
        # Embed each distinct (ORTH, NORM) pair once.
        _, firsts, which = np.unique(words ^ (features[:, 0] * np.uint64(3)), True, True)
        embedded = self._mix(self._hash_embeddings.predict(features[firsts]))

        # Rows of zeros lie between the texts, as in Thinc, and one more at each end for the window.
        texts = np.repeat(np.arange(1, len(docs) + 1), [len(doc) for doc in docs])
        rows = 1 + np.arange(len(words)) + self._padding * texts
        states = np.zeros((rows[-1] + self._padding + 2, embedded.shape[1]), np.float32)
        states[rows] = embedded[which]
        for convolution in self._convolutions:
            states[1:-1] += convolution(np.hstack([states[:-2], states[1:-1], states[2:]]))
        return self._linear.predict(states[rows])


class _Maxout:
    def __init__(self, model: Any) -> None:
        (maxout,), (norm,) = _named(model, "maxout"), _named(model, "layernorm")
        # Put the maxout pieces on the first axis, so that the max is over whole matrices.
        self._weights = np.ascontiguousarray(maxout.get_param("W").transpose(1, 2, 0))
        self._biases = np.ascontiguousarray(maxout.get_param("b").T)
        self._gain, self._shift = norm.get_param("G"), norm.get_param("b")

    def __call__(self, x: Float[np.ndarray, "tokens inputs"]) -> Float[np.ndarray, "tokens width"]:
        pieces = x @ self._weights
        pieces += self._biases[:, None]
        y = pieces.max(0)
        y -= y.mean(1, keepdims=True)
        y *= (np.einsum("ij,ij->i", y, y)[:, None] / y.shape[1] + 1e-8) ** -0.5
        y *= self._gain
        y += self._shift
        return y
