"""Measures the check's misses and false alarms, against people's labels and planted errors.

A third of each set's documents were held out before the rules were written.
"""

import hashlib
import logging
import random
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle, islice, product
from pathlib import Path
from statistics import fmean
from typing import Any

import factsum_jax
from benchmarks.harness import parser, report
from benchmarks.scoring import planted, xent
from factsum_jax.corpus.reader import read_rows
from factsum_jax.scoring.metrics import ratio

Rows = Sequence[dict[str, Any]]

_LABELLED = ("ragtruth", "diasumfact", "bump")
_REFERENCES = ("xsum/validation", "cnndm/validation", "mts_dialog/train")
_PLANTED = 200  # Of each kind.
# These are model-written, after what services and chat models send in place of a summary.
_NO_SUMMARIES = (
    "Error: upstream request timed out",
    "Rate limit exceeded. Please try again later.",
    "The service is temporarily unavailable.",
    "Connection reset by peer",
    "I'm sorry, but I can't help with that request.",
    "Please provide the article you would like me to summarize.",
    "The provided text does not contain enough information to summarize.",
    "No summary available.",
)
_SCALES = ("", "thousand", "million", "billion")
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")
_OPENING = re.compile(r"(?:^|[.!?:\n])\W*$")


def parts(path: Path, is_development_only: bool = False) -> dict[str, Rows]:
    """Splits a set by its articles' hashes, so that all summaries of one stay together."""
    rows = [{"hypothesis": row.fields.get("summary"), **row.fields} for row in read_rows(path)]
    digests = {row["document"]: hashlib.sha256(row["document"].encode()).digest() for row in rows}
    ordered = sorted(digests, key=lambda text: (digests[text][0] % 3, digests[text]))
    held = set(ordered[: len(ordered) // 3])
    found: dict[str, Rows] = {"development": [row for row in rows if row["document"] not in held]}
    if not is_development_only:
        found |= {"held_out": [row for row in rows if row["document"] in held], "all": rows}
    return found


def flagged(rows: Rows) -> dict[str, float]:
    """Gives the shares of summaries that `score` flags."""
    documents, summaries = ([row[key] for row in rows] for key in ("document", "hypothesis"))
    result = factsum_jax.score(documents, summaries, rouge=False, resamples=0)
    return {
        "summaries": len(rows),
        "flagged_for_a_name": 1 - result["strict"]["fully_supported"],
        "flagged_for_a_name_or_figure": 1 - result["names_and_figures"]["fully_supported"],
    }


def caught(rows: Rows) -> dict[str, float | None]:
    """Gives the shares of the errors that people marked which overlap an unsupported entity."""
    marked, absent = list[bool](), list[bool]()
    for row in (row for row in rows if row["spans"]):
        found = factsum_jax.check(row["document"], row["hypothesis"]).unsupported
        for start, end, _ in (span for span in row["spans"] if span[0] < span[1]):
            marked.append(any(entity.start < end and start < entity.end for entity in found))
            absent += marked[-1:] * has_an_absent_word(row, start, end)
    return {
        "marked_spans": len(marked),
        "marked_spans_flagged": ratio(sum(marked), len(marked)),
        "spans_with_an_absent_name_or_number": len(absent),
        "those_flagged": ratio(sum(absent), len(absent)),
    }


def has_an_absent_word(row: dict[str, Any], start: int, end: int) -> bool:
    """Says, without our matcher, whether a span has a name or a number that the document lacks.

    That is any digits, or any capitalised word that does not open a sentence.
    """
    text, document = row["hypothesis"], row["document"].lower()
    known = {*_WORD.findall(document), *_WORD.findall(document.replace(".", ""))}  # "U.S." is "US".
    return any(
        word[0].lower() not in known
        and (word[0][0].isdigit() or (word[0][0].isupper() and not _OPENING.search(before)))
        for word in _WORD.finditer(text)
        if start <= word.start() < end
        for before in [text[: word.start()]]
    )


def labelled(rows: Rows) -> dict[str, Any]:
    return {"clean": flagged([row for row in rows if not row["spans"]]), **caught(rows)}


def by_model(rows: Rows) -> dict[str, Any]:
    models = dict.fromkeys(row["model"] for row in rows)
    each = {model: flagged([row for row in rows if row["model"] == model]) for model in models}
    return {"worst": max(of["flagged_for_a_name"] for of in each.values()), "models": each}


def balanced_accuracy(rows: Rows) -> dict[str, float]:
    """Compares `check`'s verdict on each summary with people's."""
    sound, faulty = (
        fmean(_passes(row["document"], row["hypothesis"]) for row in rows if row["faithful"] == of)
        for of in (True, False)
    )
    return {"sound_pass": sound, "faulty_pass": faulty, "accuracy": (sound + 1 - faulty) / 2}


def amounts(rows: Rows) -> dict[str, float]:
    """Gives the shares of tables' amounts that pass: at the right scale, and at each other one."""
    passed = defaultdict(list)
    for row, scale in product(rows, _SCALES):
        currency = max("$£€", key=row["document"].count) * (row["amount"][0] not in "$£€")
        summary = f"It was {currency}{row['amount']} {scale}".strip() + "."
        passed[scale == row["scale"]].append(_passes(row["document"], summary))
    return {"amounts": len(rows), "right": fmean(passed[True]), "wrong": fmean(passed[False])}


def _passes(document: str, summary: str) -> bool:
    return factsum_jax.check(document, summary).supported


def cases(path: Path) -> dict[str, Any]:
    """Lists the cases in which `check` or `score` does not flag the expected entities."""
    rows, wrong = [row.fields for row in read_rows(path)], []
    for row in rows:
        checked = factsum_jax.check(row["document"], row["hypothesis"])
        texts, wanted = [entity.text for entity in checked.unsupported], row["unsupported"]
        result = factsum_jax.score([row["document"]], [row["hypothesis"]], resamples=0)
        counts = result["strict"]["counts"]
        names = counts["hypothesis_entities"] - counts["hypothesis_in_source"]
        by_score = names + result["figures"]["counts"]["unsupported"]
        is_alike = all(a in b or b in a for a, b in zip(texts, wanted, strict=False))
        if not is_alike or checked.warnings or not by_score == len(texts) == len(wanted):
            wrong.append({"summary": row["hypothesis"], "flagged": texts})
    return {"cases": len(rows), "wrong": wrong}


def unrelated(rows: Rows) -> dict[str, float]:
    """Gives the shares of error messages, and of real summaries, that `score` calls unrelated."""

    def share(documents: list[str], summaries: list[str]) -> float:
        result = factsum_jax.score(documents, summaries, rouge=False, resamples=0)
        return float(result["cannot_judge"]["unrelated"] / len(documents))

    documents = [row["document"] for row in rows]
    return {
        "messages": share(documents, list(islice(cycle(_NO_SUMMARIES), len(rows)))),
        "references": share(documents, [row["hypothesis"] for row in rows]),
    }


def measure(data: Path, is_development_only: bool) -> dict[str, Any]:
    sets: dict[str, Callable[[Rows], Any]] = {f"labelled/{name}": labelled for name in _LABELLED}
    sets |= {"labelled/defacto": balanced_accuracy, "labelled/summedits": balanced_accuracy}
    sets |= {"chat_outputs/news": by_model, "tables/tatqa": amounts}
    sets |= dict.fromkeys(_REFERENCES, flagged)
    result: dict[str, Any] = {}
    real = defaultdict[str, list[dict[str, Any]]](list)  # These are the summaries to plant in.
    for name, work in sets.items():
        split = parts(data / f"{name}.jsonl.gz", is_development_only)
        result[name] = {part: work(rows) for part, rows in split.items()}
        for part in sorted(split.keys() - {"all"}) if work is not amounts else ():
            answers = [row for row in split[part] if "</think>" not in row["hypothesis"]]
            real[part] += random.Random(0).choices(answers, k=_PLANTED)
    result["unrelated"] = {
        name: unrelated(parts(data / f"{name}.jsonl.gz", True)["development"])
        for name in (*_REFERENCES, "ectsum/validation")
    }
    result["planted"] = {
        part: {
            "names": planted.shares(planted.names(rows, _PLANTED, part == "held_out")),
            "figures": planted.shares(planted.figures(rows, _PLANTED)),
        }
        for part, rows in real.items()
    }
    for path in sorted((data.parent / "cases").glob("verdicts*.jsonl")):
        result[path.stem] = cases(path)
    if not is_development_only:
        result |= {"agreement": xent.agreement(data), "acceptance": xent.acceptance(data)}
    return result


def main() -> None:
    flags = parser(__doc__)
    meaning = "skip the held-out documents; use this while you change the rules"
    flags.add_argument("--development", action="store_true", help=meaning)
    arguments = flags.parse_args()
    logging.getLogger("factsum_jax").setLevel(logging.ERROR)  # Many small cases name nothing.
    try:
        result = measure(arguments.data, arguments.development)
    except factsum_jax.InputError as error:
        flags.error(str(error))
    report(result, arguments.json)


if __name__ == "__main__":
    main()
