"""Compares the default method with plain fine-tuning, after 80 steps of each on one corpus.

Both arms share their rows, their seed and every other setting, and are scored on validation rows
that neither saw, with no guard. A stopped run resumes.
"""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import factsum_jax
from benchmarks.harness import parser, report
from benchmarks.methods.outputs import compared, terms
from factsum_jax.corpus.reader import read_rows
from factsum_jax.storage.files import row_writer

_BUDGET = {"steps": 80, "evaluation.every": 80, "evaluation.examples": 4, "keep_checkpoints": 1}
_MODELS: dict[str, dict[str, Any]] = {
    "t5": {"model": "google/flan-t5-small", "optimizer.learning_rate": 3e-4},
    "bart": {"model": "facebook/bart-base"},
}
_ROWS = {"xsum": 300, "ectsum": 60, "mts_dialog": 300, "chat_outputs": 26}
_Rows = list[dict[str, Any]]


def split_rows(data: Path, corpus: str, count: int) -> tuple[_Rows, _Rows]:
    """Returns the rows to train on, and those of `count` other documents to measure on.

    Where a corpus has too few validation rows, the last documents of its training rows join them.
    """

    def read(name: str) -> _Rows:
        path = data / corpus / f"{name}.jsonl.gz"
        return [row.fields for row in read_rows(path)] if path.exists() else []

    chats = [{"document": r["document"], "summary": r["hypothesis"]} for r in read("news")]
    train = read("train") + chats
    by_document = {row["document"]: row for row in [*read("validation"), *reversed(train)]}
    held_out = dict(islice(by_document.items(), count))
    return [row for row in train if row["document"] not in held_out], list(held_out.values())


def _write_pairs(rows: Iterable[dict[str, Any]], out: Path) -> Path:
    with row_writer(out) as write:
        for row in rows:
            write({key: row[key] for key in ("document", "summary")})
    return out


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("corpus", choices=list(_ROWS))
    flags.add_argument("--model", choices=list(_MODELS), default="t5")
    flags.add_argument("--rows", type=int, help="documents to measure on")
    flags.add_argument("--judged", type=int, default=0, help="rows for the entailment model")
    flags.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    flags.add_argument("--workdir", type=Path, default=Path("runs/defaults"))
    given, systems = flags.parse_args(), {}
    folder = given.workdir / f"{given.corpus}-{given.model}"
    settings = _BUDGET | _MODELS[given.model] | dict(each.split("=", 1) for each in given.set)
    train, held_out = split_rows(given.data, given.corpus, given.rows or _ROWS[given.corpus])
    pairs = _write_pairs(train, folder / "train.jsonl")
    articles = _write_pairs(held_out, folder / "validation.jsonl")
    for name, preset in ("default", None), ("plain", "plain"):
        if not (out := folder / f"{name}.jsonl").exists():
            data, run = folder / f"{name}-data", folder / name
            factsum_jax.prepare(
                pairs,
                validation=articles,
                test=articles,
                out=data,
                config=preset,
                overrides=settings,
            )
            factsum_jax.train(preset, data=data, workdir=run, overrides=settings)
            factsum_jax.generate(articles, model=run, out=out)
        systems[name] = [terms(out, given.judged)]
    report(compared(systems, "plain"), given.json)


if __name__ == "__main__":
    main()
