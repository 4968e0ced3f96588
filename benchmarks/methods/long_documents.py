"""Compares flan-t5-small on earnings calls that are cut at 512 tokens, and at 4,096 in chunks.

Each arm trains for one epoch on the same pairs, at about one pair per update, and is scored on
ECTSum's validation split, on which nothing was tuned. A stopped run resumes.
"""

from pathlib import Path

import factsum_jax
from benchmarks.harness import parser, report
from benchmarks.methods.faithful import first_rows

_CUTS = (512, 4096)
_SETTINGS = {
    "model": "google/flan-t5-small",
    "epochs": 1,
    "filter": False,
    "alpha": 0,
    "data.chunk": 512,
    "data.max_summary_length": 128,
    "data.holdout_fraction": 0.02,
    "batch.tokens": 512,  # For chunks, this is raised to one row.
    "batch.target_row": 136,
    "optimizer.learning_rate": 3e-4,
    "regularization.attention_dropout": 0,
    "evaluation.every": 1000,
    "decoding.min_length": 30,
    "decoding.max_length": 96,
}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--pairs", type=int, default=300, help="to train on, less 4%% held out")
    flags.add_argument("--rows", type=int, default=150, help="to compare the arms on")
    flags.add_argument("--workdir", type=Path, default=Path("runs/long_documents"))
    given, outputs = flags.parse_args(), []
    corpus, folder = given.data / "ectsum", given.workdir
    train = first_rows(corpus / "train.jsonl.gz", given.pairs, folder / "train.jsonl")
    calls = first_rows(corpus / "validation.jsonl.gz", given.rows, folder / "calls.jsonl")
    for cut in _CUTS:
        settings, run = _SETTINGS | {"data.max_source_length": cut}, folder / str(cut)
        factsum_jax.prepare(train, out=run / "data", config="paper", overrides=settings)
        factsum_jax.train("paper", data=run / "data", workdir=run, overrides=settings)
        outputs.append(folder / f"{cut}.jsonl")
        if not outputs[-1].exists():
            factsum_jax.generate(calls, model=run, out=outputs[-1])
    scores = factsum_jax.score_file(outputs, types="numbers,dates")
    report({key: scores[key] for key in ("n", "systems", "differences")}, given.json)


if __name__ == "__main__":
    main()
