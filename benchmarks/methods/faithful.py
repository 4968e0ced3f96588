"""Compares `faithful`, with and without JAENS, with plain fine-tuning, under `xsum_small`.

It is a sweep of seven runs, each about 15 minutes on one core. A stopped sweep resumes.
"""

from collections import defaultdict
from itertools import islice
from pathlib import Path

import factsum_jax
from benchmarks.harness import parser, report
from benchmarks.methods.outputs import compared, terms
from factsum_jax.corpus.reader import read_rows
from factsum_jax.settings.presets import FAITHFUL
from factsum_jax.storage.files import row_writer
from factsum_jax.sweeps.folder import SweepFolder

_NAMES_ONLY = FAITHFUL | {"data.figures": False}
_ARMS = [
    {"name": "baseline", "filter": False, "alpha": 0, "seed": [0, 1, 2]},
    {"name": "faithful", **_NAMES_ONLY, "seed": [0, 1, 2]},
    {"name": "faithful+jaens", **_NAMES_ONLY, "jaens": True},
]


def first_rows(source: Path, count: int, out: Path) -> Path:
    with row_writer(out) as write:
        for row in islice(read_rows(source), count):
            write(row.fields)
    return out


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--workdir", type=Path, default=Path("runs/faithful"))
    flags.add_argument("--judged", type=int, default=200, help="rows for the entailment model")
    given, systems = flags.parse_args(), defaultdict(list)
    xsum, folder = given.data / "xsum", SweepFolder(given.workdir)
    swept = factsum_jax.sweep(
        "xsum_small",
        workdir=folder.path,
        train=xsum / "train.jsonl.gz",
        validation=first_rows(xsum / "validation.jsonl.gz", 100, folder.path / "validation.jsonl"),
        test=first_rows(xsum / "test.jsonl.gz", 500, folder.path / "test.jsonl"),
        arms=_ARMS,
    )
    for arm in swept["arms"]:
        outputs = folder.outputs(arm["name"], arm["key"]) / "test.jsonl"
        systems[arm["group"]].append(terms(outputs, given.judged))
    same_seed = {
        "faithful": systems["faithful"][:1],
        "faithful+jaens": systems.pop("faithful+jaens"),
    }
    jaens = compared(same_seed, "faithful")["faithful+jaens"]
    report(compared(systems, "baseline") | {"faithful+jaens": jaens}, given.json)


if __name__ == "__main__":
    main()
