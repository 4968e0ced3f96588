"""Says how people capitalise a word, by the counts and Brown clusters of `spacy-lookups-data`."""

import gzip
import json
import math
from enum import Enum, auto
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

# Each table lists a million spellings, the commonest first. These bytes hold about 100,000.
_COUNTS, _CLUSTERS = ("en_lexeme_prob", 3_000_000), ("en_lexeme_cluster", 1_700_000)
_UNSEEN, _RARE = -17.0, -15.5  # These are logarithms of a spelling's share of all words.


class Company(Enum):
    """Names the branch of the clusters' tree that a capitalised spelling is in."""

    NAMES = auto()  # It stands where "Sony", "Texas" and "Paul" do.
    OPENERS = auto()  # It stands where "However" and "Police" do.
    TITLES = auto()  # It stands where the words of a title do.
    OTHER = auto()


_BRANCHES = {  # Each is a path from the root. The first that fits counts.
    ("0110010", "011010", "011011111"): Company.NAMES,
    ("0111", "0101"): Company.OPENERS,
    ("0110",): Company.TITLES,
}


class Usage(NamedTuple):
    capitalised: float  # This is the share of its uses that have a capital, at openings too.
    company: Company
    is_rare: bool  # Whether it is too seldom in lower case for that share to mean much.


@lru_cache(maxsize=1 << 16)
def usage_of(word: str) -> Usage:
    counts, title = _table(*_COUNTS), word.capitalize()
    lower = counts.get(word.lower(), _UNSEEN)
    share = 1 / (1 + math.exp(lower - counts[title])) if title in counts else 0.0
    path = f"{int(_table(*_CLUSTERS).get(title, 0)):b}"[::-1].ljust(16, "0")
    company = next((to for paths, to in _BRANCHES.items() if path.startswith(paths)), Company.OTHER)
    return Usage(share, company, lower < _RARE)


@cache
def _table(name: str, size: int) -> dict[str, float]:
    path = files("spacy_lookups_data") / "data" / f"{name}.json.gz"
    with path.open("rb") as packed, gzip.open(packed) as file:
        return json.loads(file.read(size).rpartition(b",\n")[0] + b"}")
