"""Counts what the filter did to a corpus, and keeps the first few sentences that it dropped."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.row import Id
from factsum_jax.entities.filtering import Filtered, Reference
from factsum_jax.entities.support import count_supported
from factsum_jax.scoring.metrics import ratio

_EXAMPLES = 3


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    dropped: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, id: Id, reference: Reference, filtered: Filtered) -> "Tally":
        counts = Counter(
            pairs=1,
            pairs_kept=int(filtered.kept > 0),
            sentences=filtered.kept + len(filtered.dropped),
            sentences_kept=filtered.kept,
            entities=len(reference.verdicts),
            entities_supported=count_supported(reference.verdicts),
        )
        dropped = [
            {"id": id, "sentence": s.text, "unsupported": [e.text for e, _ in s.unsupported]}
            for s in filtered.dropped
        ]
        return cls(counts, dropped)

    def add(self, other: "Tally") -> None:
        self.counts.update(other.counts)
        self.dropped += other.dropped[: _EXAMPLES - len(self.dropped)]

    def describe(self) -> dict[str, Any]:
        precision = ratio(self.counts["entities_supported"], self.counts["entities"])
        return {**self.counts, "precision_source": precision, "first_dropped": self.dropped}


def emptied(what: str, cure: str) -> InputError:
    return InputError(
        f"The filter drops every pair of {what}: each summary sentence names something that its "
        f"document does not. Check that documents and summaries belong together{cure}."
    )
