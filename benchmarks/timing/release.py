"""This checkout's time over that of another, such as the last release's, timed in turns."""

from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.harness import parser, report
from benchmarks.timing.turns import Contender, in_turns
from factsum_jax.corpus.reader import read_rows


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("checkout", type=Path, help="such as one that `git worktree add` made")
    flags.add_argument("--model", default="facebook/bart-base")
    flags.add_argument("--rounds", type=int, default=15)
    given, result = flags.parse_args(), {}
    rows = islice(read_rows(given.data / "cnndm" / "validation.jsonl.gz"), 12)
    workloads: dict[str, dict[str, Any]] = {
        "training": {},
        "generation": {
            "documents": [row.fields["document"] for row in rows],
            "flags": {"beams": 4, "max_length": 30},
        },
    }
    for name, inputs in workloads.items():
        options = {"workload": name, "model": given.model, **inputs}
        contenders = {"theirs": Contender(options, given.checkout), "ours": Contender(options)}
        result[name] = in_turns(contenders, given.rounds)["ours"]
    del result["training"]["same_output"]  # A training turn has no output.
    report(result, given.json)


if __name__ == "__main__":
    main()
