"""Describes a sweep's folder.

Each stored item is named by a hash of all that decides it, so arms share what they can, and a
result is never reused after a setting has changed.
"""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.records.manifest import MANIFEST, Prepared, open_prepared
from factsum_jax.storage.files import write_json
from factsum_jax.storage.json_files import read_versioned

FORMAT, VERSION = "factsum sweep", 1
RESULTS = ("results.csv", "results.json", "results.html")
_FOLDERS = ("prepared", "runs", "outputs", "counts")
_ARM = {"name": str, "group": str, "series": str, "settings": dict, "alpha": float | int}
_SHAPE = {
    "arms": [_ARM | {"seed": int, "key": str | None, "error": str | None}],
    "baseline": str | None,
    "budget": dict | None,
    "matcher": str,
    "recogniser": {"name": str, "version": str},
}
# An old sweep.json records neither its arms' preset nor the values that "auto" stood for.
_UNRECORDED = {"preset": "paper", "for_auto": {"unlikelihood": 8.0}}


def key_of(identity: Any) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @property
    def prepared(self) -> Path:
        return self.path / "prepared"

    def preparations(self) -> list[Prepared]:
        """Lists its prepared folders, with those of the oldest format first."""
        found = (open_prepared(path.parent) for path in sorted(self.prepared.glob(f"*/{MANIFEST}")))
        return sorted(found, key=lambda each: (each.version, len(each.manifest["settings"])))

    def run(self, name: str, key: str) -> Path:
        return self._place("runs", name, key)

    def outputs(self, name: str, key: str) -> Path:
        return self._place("outputs", name, key)

    def counts(self, name: str, key: str) -> Path:
        """Returns the file of an arm's counts. The arm is finished when it is there."""
        return self._place("counts", name, f"{key}.json")

    def error(self, name: str, key: str) -> Path:
        return self.outputs(name, key) / "error.txt"

    def examples(self, name: str, key: str) -> Path:
        return self.outputs(name, key) / "examples.json"

    def earlier(self) -> dict[str, Any] | None:
        """Returns any earlier description, and refuses a folder that holds other files."""
        if self._description.exists():
            return self.description()
        if taken := [n for n in (*RESULTS, *_FOLDERS, "run.json") if (self.path / n).exists()]:
            raise InputError(
                f"{self.path} is not a sweep, but holds {taken[0]}. Choose another folder."
            )
        return None

    def describe(self, description: dict[str, Any]) -> None:
        write_json(self._description, {"format": FORMAT, "version": VERSION} | description)

    def description(self) -> dict[str, Any]:
        if not self._description.exists():
            raise InputError(f"{self.path} has no sweep.json. Name the folder of a sweep.")
        return _UNRECORDED | read_versioned(self._description, FORMAT, VERSION, _SHAPE)

    @property
    def _description(self) -> Path:
        return self.path / "sweep.json"

    def _place(self, kind: str, name: str, ending: str) -> Path:
        """Returns the path of something that an arm stores, found by the hash at its end.

        The name is only for people: an arm that is renamed keeps what it has.
        """
        readable = re.sub(r"[^\w.=]+", "-", name, flags=re.ASCII).strip(".-")[:60] or "arm"
        folder = self.path / kind
        return next(iter(folder.glob(f"*-{ending}")), folder / f"{readable}-{ending}")
