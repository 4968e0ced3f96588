"""Tests each matcher on the names that people marked in XEnt, for `benchmarks.agreement`."""

import hashlib
import random
import re
from collections import Counter
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from factsum_jax.corpus.reader import read_rows
from factsum_jax.entities.types import NAMES
from factsum_jax.settings.registry import MATCHERS

_WORDS = 10_000


class Labelled(NamedTuple):
    text: str
    label: str
    is_unsupported: bool
    document: str

    @property
    def part(self) -> str:
        """Names the split. A third of the articles were held out before the rules were written."""
        is_held = hashlib.sha256(self.document.encode()).digest()[0] % 3 == 0
        return "held_out" if is_held else "development"


def whole_names(data: Path) -> Iterator[Labelled]:
    """Yields XEnt's labelled names. It labels a person word by word, so those words are joined."""
    for row in (row.fields for row in read_rows(data / "xent" / "train.jsonl.gz")):
        names: list[list[Any]] = []
        for span in sorted(row["entities"], key=lambda span: span["start"]):
            last: Any = names[-1][-1] if names else {"type": None}
            if span["type"] == last["type"] == "PERSON" and span["start"] == last["end"] + 1:
                names[-1].append(span)
            else:
                names.append([span])
        for spans in names:
            labels = {span["label"] for span in spans}
            if spans[0]["type"] in NAMES and "Intrinsic Hallucination" not in labels:
                text = row["hypothesis"][spans[0]["start"] : spans[-1]["end"]]
                is_unsupported = labels != {"Non-hallucinated"}
                yield Labelled(text, spans[0]["type"], is_unsupported, row["document"])


def agreement(data: Path) -> dict[str, Any]:
    """Returns each matcher's precision, recall and F1 at finding the names marked unsupported."""
    names, result = list(whole_names(data)), {}
    for matcher, match in MATCHERS.items():
        parts = {part: Counter[tuple[bool, bool]]() for part in ("development", "held_out", "all")}
        for name in names:
            is_flagged = not match(name.text, name.document, name.label).supported
            for part in name.part, "all":
                parts[part][is_flagged, name.is_unsupported] += 1
        result[matcher] = {part: _scores(counts) for part, counts in parts.items()}
    return result


def _scores(counts: Counter[tuple[bool, bool]]) -> dict[str, float]:
    right, wrong, missed = counts[True, True], counts[True, False], counts[False, True]
    return {
        "entities": counts.total(),
        "precision": right / (right + wrong),
        "recall": right / (right + missed),
        "f1": 2 * right / (2 * right + wrong + missed),
    }


def acceptance(data: Path) -> dict[str, Any]:
    """Returns the share of names that each matcher finds in 10,000 words of unrelated articles.

    Such a text may well contain "London", so `not_spelled` counts only the names that it lacks.
    """
    names, draw = list(whole_names(data)), random.Random(0)
    others = [row.fields["document"] for row in read_rows(data / "xsum" / "train.jsonl.gz")]
    accepted: dict[str, list[bool]] = {matcher: [] for matcher in MATCHERS}
    is_absent = []
    for at, name in enumerate(names):
        if at % 20 == 0:
            text = " ".join("\n".join(draw.sample(others, 100)).split(" ")[:_WORDS])
        bare = re.sub(r"^[Tt]he |['’]s$", "", name.text)
        is_absent.append(not re.search(rf"\b{re.escape(bare)}\b", text))
        for matcher, match in MATCHERS.items():
            accepted[matcher].append(match(name.text, text, name.label).supported)
    return {
        matcher: {"all": fmean(found), "not_spelled": fmean(compress(found, is_absent))}
        for matcher, found in accepted.items()
    }
