"""Runs spaCy's stock recogniser on a batch in lockstep: the same weights and the same choices.

spaCy's own loop asks about each move at each token, which takes longer than its network does.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.pipeline import EntityRecognizer
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc, Span
from thinc.api import NumpyOps

from factsum_jax.entities.recognisers.spacy_encoder import Encoder, is_usual_encoder


def is_stock(nlp: Language, pipes: Sequence[str]) -> bool:
    """Says whether these pipes are one greedy recogniser of the usual build, and nothing else."""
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


class Lockstep:
    """Chooses a move for the same token of every text at once.

    A token's move is to Begin an entity, be In it, be its Last or its Unit, or be Out.
    """

    def __init__(self, ner: Any) -> None:
        encoder, self._lower, self._upper = map(ner.model.get_ref, ("tok2vec", "lower", "upper"))
        self._encode = Encoder(encoder) if is_usual_encoder(encoder) else encoder.predict
        names = [ner.moves.get_class_name(move) for move in range(ner.moves.n_moves)]
        kinds, labels = np.array([name[0] for name in names]), np.array([n[2:] for n in names])
        self._labels = labels.tolist()
        self._starts, self._goes_on, self._ends = (
            np.isin(kinds, list(some)) for some in ("BU", "BI", "LU")
        )
        self._out = names.index("O")
        inside = np.isin(kinds, ["I", "L"]) & (labels[:, None] == labels)
        outside = (kinds == "O") | (self._starts & (labels != ""))
        self._may_follow = np.where(self._goes_on[:, None], inside, outside)

    def __call__(self, docs: Sequence[Doc]) -> list[list[Span]]:
        if not any(map(len, docs)):
            return [[] for _ in docs]
        found = []
        for doc, moves in zip(docs, self._moves(docs), strict=True):
            starts, ends = (np.flatnonzero(of[moves]).tolist() for of in (self._starts, self._ends))
            pairs = zip(starts, ends, strict=True)
            found.append([Span(doc, at, end + 1, self._labels[moves[at]]) for at, end in pairs])
        return found

    def _moves(self, docs: Sequence[Doc]) -> list[np.ndarray]:
        # What a token adds as the current one, as an open entity's first, and as the one before.
        # Row 0 stands for no token, so tokens count from 1.
        adds = self._lower.predict(self._encode(docs))
        is_space = np.concatenate([[0], *(doc.to_array("IS_SPACE") for doc in docs)]) > 0
        lengths = np.array([len(doc) for doc in docs])
        last = lengths.cumsum()
        first = np.zeros_like(last)  # Of each text's open entity.
        moves = np.full(len(adds), self._out)
        for step in range(lengths.max()):
            live = np.flatnonzero(step < lengths)
            at, opened = last[live] - lengths[live] + 1 + step, first[live]
            before = np.where(opened, at - 1, 0)
            pieces = adds[at, 0] + adds[opened, 1] + adds[before, 2] + self._lower.get_param("b")
            scores = self._upper.predict(np.maximum.reduce(np.moveaxis(pieces, -1, 0).copy()))
            allowed = self._may_follow[moves[before]]
            allowed[at == last[live]] &= ~self._goes_on
            allowed[is_space[at]] &= ~self._starts
            moves[at] = chosen = np.where(allowed, scores, -np.inf).argmax(-1)
            first[live] = np.where(self._goes_on[chosen], np.where(opened, opened, at), 0)
        return np.split(moves[1:], last[:-1])
