"""What both sides of the part `generation` share: the articles, the search and the timing."""

import json
import time
from collections.abc import Callable
from itertools import islice
from typing import Any

# This is the preset `xsum`'s search. Random weights never end a summary, so all have one length.
BEAMS, LENGTH = 6, 60


def documents(articles: str, count: int) -> list[str]:
    with open(articles, encoding="utf-8") as lines:
        return [json.loads(line)["document"] for line in islice(lines, count)]


def articles_per_second(summarise: Callable[[list[str]], list[Any]], texts: list[str]) -> float:
    start = time.perf_counter()
    return len(summarise(texts)) / (time.perf_counter() - start)
