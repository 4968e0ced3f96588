"""Decodes spaCy's transition-based NER in NumPy, with the same weights and the same results.

spaCy's loop checks every move at every token, which takes longer than its network does.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.pipeline import EntityRecognizer
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc, Span
from thinc.api import NumpyOps

from factsum_jax.entities.recognisers.spacy_encoder import Encoder, is_usual_encoder


def is_stock(nlp: Language, pipes: Sequence[str]) -> bool:
    """Says whether `pipes` is a single greedy NER of the architecture that `Decoder` handles."""
    if type(nlp.tokenizer) is not Tokenizer or len(pipes) != 1:
        return False
    ner: Any = nlp.get_pipe(pipes[0])
    return (
        type(ner) is EntityRecognizer
        and ner.cfg["beam_width"] == 1
        and isinstance(ner.model.ops, NumpyOps)
        and ner.model.attrs.get("has_upper", False)
        and not ner.model.attrs["unseen_classes"]
        and ner.model.get_ref("lower").get_dim("nF") == 3
    )


class Decoder:
    """Chooses each token's BILUO move greedily.

    Outside an entity the move depends on the token alone, so all of those are chosen at once.
    """

    def __init__(self, ner: Any) -> None:
        encoder, self._lower, upper = map(ner.model.get_ref, ("tok2vec", "lower", "upper"))
        self._encode = Encoder(encoder) if is_usual_encoder(encoder) else encoder.predict
        self._weights, self._biases = upper.get_param("W").T.copy(), upper.get_param("b")
        names = [ner.moves.get_class_name(move) for move in range(ner.moves.n_moves)]
        kinds, labels = np.array([name[0] for name in names]), np.array([n[2:] for n in names])
        self._labels, self._out = labels.tolist(), names.index("O")
        self._goes_on = np.isin(kinds, ["B", "I"])
        self._may_open = (kinds == "O") | (np.isin(kinds, ["B", "U"]) & (labels != ""))
        # The I and L moves that may follow each B move.
        self._inside = {
            move: [names.index(f"{kind}{name[1:]}") for kind in "IL"]
            for move, name in enumerate(names)
            if name.startswith("B-")
        }

    def __call__(self, docs: Sequence[Doc]) -> list[list[Span]]:
        if not any(map(len, docs)):
            return [[] for _ in docs]
        # `adds[token, role]` is a token's pre-activation as the current token (0), the entity's
        # first (1) or the previous one (2). Row 0 is padding, so tokens count from 1.
        adds, bias = self._lower.predict(self._encode(docs)), self._lower.get_param("b")
        lasts = np.cumsum([len(doc) for doc in docs])
        scores = self._scores(adds[:, 0] + adds[0, 1] + adds[0, 2] + bias)
        scores[:, ~self._may_open] = -np.inf
        scores[lasts[:, None], self._goes_on] = -np.inf
        moves = scores.argmax(-1)
        moves[np.concatenate([[1], *(doc.to_array("IS_SPACE") for doc in docs)]) > 0] = self._out

        found, end = [list[Span]() for _ in docs], 0
        starts = np.flatnonzero(moves != self._out)
        for start, number in zip(starts.tolist(), np.searchsorted(lasts, starts), strict=True):
            if start <= end:
                continue
            end, move, last = start, int(moves[start]), int(lasts[number])
            while move in self._inside and end < last:
                end += 1
                pieces = adds[end, 0] + adds[start, 1] + adds[end - 1, 2] + bias
                inside, ending = self._scores(pieces)[self._inside[move]]
                if ending > inside:
                    break
            first = last - len(docs[number]) + 1
            found[number].append(
                Span(docs[number], start - first, end - first + 1, self._labels[move])
            )
        return found

    def _scores(self, pieces: np.ndarray) -> np.ndarray:
        hidden = reduce(np.maximum, (pieces[..., at] for at in range(pieces.shape[-1])))
        return hidden @ self._weights + self._biases
