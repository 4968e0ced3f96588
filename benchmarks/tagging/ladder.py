"""Repeats the steps from an Elman network to the diagonal one, on NEREL at 112k tokens.

The steps are those of Meanotek's article, habr.com/ru/post/302308. Only one rung has dropout in its
layers, and none has our second memory layer or our recall gate.
"""

from dataclasses import replace
from typing import Any

from benchmarks.harness import parser, report
from benchmarks.tagging.ner import SMALL, over_seeds
from factsum_jax.tagger.settings import PRESETS

_DIAGONAL = PRESETS["diagonal"]
_ELMAN = replace(PRESETS["elman"], input_dropout=0, max_norm=0)
_BOUNDED = replace(_ELMAN, max_norm=_DIAGONAL.max_norm)
_LAYERED = replace(_BOUNDED, layers=1, gate=_DIAGONAL.gate, top=_DIAGONAL.top, recurrent_top=False)
_RELU = replace(_LAYERED, activation="relu")

# Each rung's settings, its F1 in the article, and the rung that it is said to beat.
_RUNGS = {
    "Elman": (_ELMAN, 68.5, None),
    "with dropout": (replace(_ELMAN, dropout=0.1, input_dropout=0.3), 69.0, "Elman"),
    "smaller": (replace(_ELMAN, memory=_ELMAN.memory // 2), 69.3, "Elman"),
    "with max-norm": (_BOUNDED, 71.1, "with dropout"),
    "and feed-forward layers": (_LAYERED, 72.2, "with max-norm"),
    "and ReLU": (_RELU, 73.8, "and feed-forward layers"),
    "diagonal": (replace(_RELU, cell="diagonal", recurrent_top=True), 74.8, "and ReLU"),
    "LSTM": (replace(PRESETS["lstm"], input_dropout=0), 74.5, "Elman"),
}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--seeds", type=int, default=3)
    flags.add_argument("--epochs", type=int, default=16, help="at most, for each run")
    flags.add_argument("--split", default="test", help="use dev to work on the tagger")
    given, rungs = flags.parse_args(), dict[str, Any]()
    for name, (config, article, rival) in _RUNGS.items():
        config = replace(config, max_epochs=given.epochs)
        ours = over_seeds(given.data, "ru", SMALL, config, given.seeds, given.split)
        rungs[name] = ours | {"article_f1": article}
        if rival:
            rungs[name] |= {"said_to_beat": rival, "verdict": _outcome(ours, rungs[rival])}
    if given.json:
        return report(rungs, as_json=True)
    print(f"{'':24}  article  ours")
    for name, rung in rungs.items():
        claim = f"beats {rung['said_to_beat']!r}: {rung['verdict']}" if "verdict" in rung else ""
        print(f"{name:24}  {rung['article_f1']:7.1f}  {rung['f1']:4.1f}  {claim}")


def _outcome(rung: dict[str, Any], rival: dict[str, Any]) -> str:
    ours, theirs = rung["f1_by_seed"], rival["f1_by_seed"]
    if min(ours) > max(theirs):
        return "holds"
    return "does not hold" if max(ours) < min(theirs) else "within the seeds' spread"


if __name__ == "__main__":
    main()
