"""Times each command and Python interface, on one row and on many, beside a user's other choice.

Every timing is a new process's, from start to exit, but a warm Python call's: that is the median of
the calls that follow a first one, each on other rows. Cold means an empty compilation cache. Models
are downloaded beforehand.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.harness import in_process, parser, report
from benchmarks.tagging.ner import CORPORA, SMALL, trained
from benchmarks.timing.interface_contenders import DECODING, EPOCHS, MODEL
from factsum_jax import check
from factsum_jax.corpus.reader import read_rows
from factsum_jax.tagger import stored
from factsum_jax.tagger.settings import PRESETS

_TRAINING = f"--config.model={MODEL} --config.epochs=1"
_PREPARE_CUT = f"prepare --train PAIRS --out OUT {_TRAINING} --config.data.max_source_length=512"
_LATER = 15  # Warm calls on one row. A few of them load a table, or compile for a new length.
_WITH_TRANSFORMERS = {"spacy_and_tokenizer", "trainer", "save_pretrained", "ct2"}
_FLAGS = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in DECODING.items())


class Job(NamedTuple):
    """In a command, OUT is a new path, and the other capitals are inputs that `_Bench` makes."""

    ours: str  # A command's arguments, or else a loader in `interface_contenders.py`.
    peer: str | None = None  # A loader there.
    sizes: tuple[int, ...] = (1,)  # The numbers of rows to time. One is too few to train on.


_COMMANDS = {
    "score": Job("score ROWS", "spacy_and_rouge", (1, 900)),
    "filter": Job("filter PAIRS --out OUT.jsonl", "spacy_filter", (1, 900)),
    "prepare": Job(
        f"prepare --train PAIRS --out OUT {_TRAINING}", "spacy_and_tokenizer", (20, 900)
    ),
    "train": Job(f"train --data DATA --workdir OUT {_TRAINING}", "trainer", (20,)),
    "generate": Job(f"generate PAIRS --model {MODEL} --out OUT.jsonl {_FLAGS}", "ct2", (1, 64)),
    "export": Job("export --model RUN --out OUT", "save_pretrained", (20,)),
    "tagger tag": Job("tagger tag TEXTS --model TAGGER --out OUT.jsonl", "spacy_tag", (1, 900)),
    "tagger train": Job(
        f"tagger train --train CONLL --dev CONLL --lang en --out OUT --config.max_epochs={EPOCHS}",
        "spacy_train",
        (2000,),
    ),
    "tagger eval": Job("tagger eval CONLL --model TAGGER", "spacy_evaluate", (2000,)),
    "fetch": Job(f"fetch --out OUT --config.model={MODEL}", "save_pretrained"),
    "sweep": Job(
        f"sweep --data DATA --workdir OUT {_TRAINING} --vary seed=0,1 --arms none", None, (20,)
    ),
    "run": Job(f"run --train PAIRS --out OUT {_TRAINING}", sizes=(20,)),
    "plan": Job(f"plan --config.model={MODEL}"),
}
_PYTHON = {
    "check()": Job("check", "spacy_check", (1, 900)),
    "score()": Job("score", "spacy_and_rouge", (1, 900)),
    "Summarizer": Job("summarizer", "ct2", (1, 64)),
    "Tagger": Job("tagger", "spacy_tag", (1, 900)),
}


class _Bench:
    def __init__(self, data: Path, scratch: Path, python: str) -> None:
        self._data, self._scratch, self._python = data, scratch, python
        rows = (row.fields for row in read_rows(data / "xsum" / "outputs_pegasus.jsonl.gz"))
        # Start at a pair that the filter keeps, or else a job of one row would be refused.
        self._rows = list(dropwhile(lambda r: not check(r["document"], r["reference"]), rows))

    def time(self, name: str, rows: int) -> dict[str, float]:
        job, cache = (_COMMANDS | _PYTHON)[name], self._scratch / "cache"
        if name in _COMMANDS:
            arguments = self._arguments(job.ours, rows)
            shutil.rmtree(cache, ignore_errors=True)
            times = {state: self._command(arguments) for state in ("cold", "warm")}
        else:
            tagger = self._input("TAGGER", rows) if job.ours == "tagger" else None
            shutil.rmtree(cache, ignore_errors=True)
            times = self._contender(job.ours, rows, again=True, folder=tagger)
        if job.peer:
            if job.peer == "ct2" and not (self._scratch / "ctranslate2").exists():
                self._contender(job.peer, 1, again=False)  # Converting the model is not timed.
            peer = self._contender(job.peer, rows, again=name in _PYTHON)
            times |= {"peer_cold": peer["cold"], "peer_warm": peer["warm"]}
            times |= {f"{s}_ratio": times[f"peer_{s}"] / times[s] for s in ("cold", "warm")}
        print(f"{name}, {rows} rows: {times}", file=sys.stderr)
        return times

    def _contender(
        self, loader: str, rows: int, again: bool, folder: str | None = None
    ) -> dict[str, float]:
        later = [[row] for row in self._rows[-_LATER:]] if rows == 1 else [self._rows[-rows:]]
        calls = [self._rows[:rows], *(later if again else [])]
        python = sys.executable if loader in _WITH_TRANSFORMERS else self._python
        start, folder = time.perf_counter(), folder or str(self._scratch)
        result = in_process(
            "interface_contenders", python, loader=loader, calls=calls, folder=folder
        )
        if "failed" in result:
            sys.exit(f"{loader} failed. The peers are in .venv-parity.\n{result['failed']}")
        _, *warm = result["seconds"]
        cold = time.perf_counter() - start - sum(warm)
        return {"cold": cold, "warm": median(warm or [cold])}

    def _command(self, arguments: list[str], out: Path | None = None) -> float:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            filled = [a.replace("OUT", str(out or Path(folder, "out"))) for a in arguments]
            command, start = [self._python, "-m", "factsum_jax", *filled], time.perf_counter()
            done = subprocess.run(command, capture_output=True, text=True)
            seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(f"factsum {' '.join(filled)} failed:\n{done.stderr[-500:]}")
        return seconds

    def _arguments(self, command: str, rows: int) -> list[str]:
        is_input = {"ROWS", "PAIRS", "TEXTS", "DATA", "RUN", "TAGGER", "CONLL"}.__contains__
        return [self._input(word, rows) if is_input(word) else word for word in command.split()]

    def _input(self, name: str, rows: int) -> str:
        """Makes an input of this many rows, if it is not there yet, and returns its path."""
        files: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
            "ROWS": lambda row: row,
            "PAIRS": lambda row: {"document": row["document"], "summary": row["reference"]},
            "TEXTS": lambda row: {"text": row["document"]},
        }
        path = self._scratch / (name if name in ("TAGGER", "CONLL") else f"{name}-{rows}")
        path = path.with_suffix(".jsonl" if name in files else ".conll" * (name == "CONLL"))
        if path.exists():
            pass
        elif name in files:
            lines = (json.dumps(files[name](row)) + "\n" for row in self._rows[:rows])
            path.write_text("".join(lines), "utf-8")
        elif name == "CONLL":  # A row is a sentence.
            whole = self._data / "ner" / CORPORA["en"] / "train.conll.gz"
            sentences = gzip.decompress(whole.read_bytes()).split(b"\n\n")
            path.write_bytes(b"\n\n".join(sentences[:rows]))
        elif name == "TAGGER":  # More epochs would change what it finds, and not how fast.
            model, _ = trained(self._data, "en", SMALL, replace(PRESETS["diagonal"], max_epochs=1))
            path.mkdir()
            stored.save(model, path, {})
        else:
            maker = _PREPARE_CUT if name == "DATA" else _COMMANDS["train"].ours
            self._command(self._arguments(maker, rows), path)
        return str(path)


def main() -> None:
    flags, jobs = parser(__doc__), _COMMANDS | _PYTHON
    flags.add_argument("--only", nargs="+", choices=jobs, default=list(jobs))
    flags.add_argument(
        "--python",
        default=sys.executable,
        help="runs our side and the spaCy peers; best without PyTorch, which spaCy would import",
    )
    given = flags.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(scratch, "cache"))
        bench = _Bench(given.data, Path(scratch), given.python)
        result = {name: {n: bench.time(name, n) for n in jobs[name].sizes} for name in given.only}
    report(result, given.json)


if __name__ == "__main__":
    main()
