"""Counts what the filter did to a corpus, and keeps the first few sentences that it dropped."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.row import Id
from factsum_jax.entities.checker import STRICT
from factsum_jax.entities.doubts import CAUSES, UNRELATED, described, warnings
from factsum_jax.entities.filtering import Filtered, Reference
from factsum_jax.entities.support import count_supported
from factsum_jax.scoring.metrics import ratio
from factsum_jax.settings.presets import PLAIN, UNTREATED
from factsum_jax.settings.schema import Config

_EXAMPLES = 3
_SAMPLES = 20  # So many non-English texts are kept, to identify their language.


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    dropped: list[dict[str, Any]] = field(default_factory=list)
    samples: list[str] = field(default_factory=list)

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
            if not s.reason
        ]
        if not (doubt := reference.doubt):
            return cls(counts, dropped)
        counts[doubt.cause] = 1
        return cls(counts, dropped, [doubt.sample] * bool(doubt.sample))

    def add(self, other: "Tally") -> None:
        self.counts.update(other.counts)
        self.dropped += other.dropped[: _EXAMPLES - len(self.dropped)]
        self.samples += other.samples[: _SAMPLES - len(self.samples)]

    def describe(self) -> dict[str, Any]:
        precision = ratio(self.counts["entities_supported"], self.counts["entities"])
        counts = {key: count for key, count in self.counts.items() if key not in CAUSES}
        doubts = described(self.counts, self.samples, self.counts["pairs"])
        return counts | {
            "precision_source": precision,
            "first_dropped": self.dropped,
            "cannot_judge": doubts | {"names_nothing": not self.counts["entities"]},
        }


def check_judged(counts: Mapping[str, Any], name: str, drops: bool, cure: str = "") -> None:
    """Raises if most references cannot be checked. `counts` comes from `Tally.describe`.

    References that are unrelated to their document count only if the treatment `drops` them.
    """
    doubts = dict(counts.get("cannot_judge", {}))
    if not drops:
        doubts[UNRELATED] = 0
    if 2 * (count := sum(doubts.get(cause, 0) for cause in CAUSES)) > counts["pairs"]:
        causes = " ".join(warnings(doubts, lambda some: f"{some:,}"))
        raise InputError(
            f"Most summaries of {name} cannot be {'filtered' if drops else 'treated'}: "
            f"{count:,} of {counts['pairs']:,}. {causes}{cure}"
        )


def check_treatable(manifest: Mapping[str, Any], config: Config) -> None:
    """Raises if the config filters or edits references, but `strict` cannot check most of them."""
    on = [key for key in ("filter", *UNTREATED) if getattr(config, key) != PLAIN[key]]
    if on and manifest["settings"]["matcher"] == STRICT:
        flags = " ".join(f"--config.{key}={PLAIN[key]}" for key in on)
        cure = f" To train on them as they are, pass {flags}."
        check_judged(manifest["splits"]["train"], "the training data", config.filter, cure)


def all_dropped_error(what: str, cure: str) -> InputError:
    return InputError(
        f"The filter drops every pair of {what}: each summary sentence names something that its "
        f"document does not. Check that documents and summaries belong together{cure}."
    )
