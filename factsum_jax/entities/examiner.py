"""An examiner lists a summary's entities and judges them.

The metrics, the filter, the labels, the guard and `check` all go through it, and so they agree.
`strict` works on a corrected list of names, with figures by rules of their own. Any other matcher
gets the recogniser's list as it is.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from factsum_jax.entities.figures.figure import Need
from factsum_jax.entities.figures.matcher import evidence
from factsum_jax.entities.glossary import glossary_path, load_glossary
from factsum_jax.entities.listing import Listing, list_entities
from factsum_jax.entities.recognisers.finder import Entity, offsets
from factsum_jax.entities.recognisers.recogniser import (
    Recognisers,
    load_recogniser,
    recogniser_files,
)
from factsum_jax.entities.strict.aliases import by_alias
from factsum_jax.entities.strict.rules import strict
from factsum_jax.entities.strict.verbatim import verbatim
from factsum_jax.entities.support import Match, Verdict, judge, load_matcher
from factsum_jax.entities.types import Types
from factsum_jax.storage.paths import AnyPath

STRICT = "strict"
# Stored data records this. It goes up whenever `strict` would list or judge anything differently.
RULES = 2
_BARE_GENITIVE = ("da", "de", "nb", "nl", "sv")  # These write "Kölns" for "Köln's".


def rules_of(matcher: str) -> int:
    """Returns the version of a matcher's rules. Only those of `strict` ever change."""
    return RULES if matcher == STRICT else 1


def with_figures(verdicts: Sequence[Verdict], figures: Sequence[Verdict]) -> list[Verdict]:
    """Adds to the verdicts those on figures that no entity covers, and puts them in order."""
    taken = offsets(entity for entity, _ in verdicts)
    added = [v for v in figures if taken.isdisjoint(range(v.entity.start, v.entity.end))]
    return sorted([*verdicts, *added], key=lambda verdict: verdict.entity.start)


class Examiner:
    def __init__(
        self,
        ner: Recognisers,
        types: Types | None = None,
        glossary: AnyPath | None = None,
        matcher: str = STRICT,
    ) -> None:
        """Loads all that it needs. With a `matcher` other than `strict`, it corrects nothing."""
        load_matcher(matcher)
        self._glossary, self._corrects = load_glossary(glossary), matcher == STRICT
        self.recogniser = load_recogniser(ner, types, has_figure_rules=self._corrects)

    @property
    def identity(self) -> dict[str, Any]:
        """Returns what stored data records, to tell these recognisers and glossary from others."""
        identity, glossary = self.recogniser.identity, self._glossary
        if glossary.name:
            identity["name"] += f" + {glossary.name}"
            identity["version"] += f" + {glossary.version}"
        return identity

    def listings(
        self, summaries: Sequence[str], lined: Sequence[str] = (), for_all_matchers: bool = False
    ) -> list[Listing]:
        """Lists each summary's entities, for this examiner's matcher or for all.

        Where cleaning has made one paragraph of each summary, `lined` has it with its line ends.
        """
        found = self.recogniser.findings(summaries, self._corrects and not for_all_matchers)
        if not self._corrects:
            return [Listing(each.chosen, [], []) for each in found]
        return [
            list_entities(text, each, self.recogniser, self._glossary.ignored(text))
            for text, each in zip(lined or summaries, found, strict=True)
        ]

    def verdicts(
        self, listing: Listing, text: str, matcher: str = STRICT, every_mention: bool = False
    ) -> list[Verdict]:
        """Judges by `text` the entities of the chosen types.

        Without `every_mention`, a name's evidence may stop at the first places that support it.
        """
        if matcher != STRICT:
            return judge(listing.recognised, text, load_matcher(matcher))
        known: dict[tuple[str, str], Match] = {}  # Names repeat.

        def match(entity: Entity, needs: Sequence[Need]) -> Match:
            if needs:
                return self._figure_match(entity, needs, text)
            if (name := entity[:2]) not in known:
                quick = None if every_mention else verbatim(entity.text, text, entity.label)
                known[name] = quick or self._name_match(entity.text, text, entity.label)
            return known[name]

        return [Verdict(entity, match(entity, needs)) for entity, needs in listing.corrected]

    def figure_verdicts(self, listing: Listing, text: str) -> list[Verdict]:
        """Judges by `text` all the figures, whichever types are chosen."""
        return [Verdict(e, self._figure_match(e, needs, text)) for e, needs in listing.figures]

    def supports(self, name: str, text: str) -> bool:
        """Says whether a text supports a name that comes alone, with no summary and no type."""
        return self._glossary.is_ignored(name) or self._name_match(name, text, None).supported

    def _name_match(self, name: str, text: str, label: str | None) -> Match:
        match = strict(name, text, label)
        if not match.supported and name.endswith("s") and self.recogniser.lang in _BARE_GENITIVE:
            match = other if (other := strict(name[:-1], text, label)).supported else match
        return match if match.supported else by_alias(self._glossary, name, text, label) or match

    def _figure_match(self, entity: Entity, needs: Sequence[Need], text: str) -> Match:
        if spans := evidence(needs, text, self.recogniser.lang):
            return Match((entity.text,), tuple(spans), whole=True)
        match = by_alias(self._glossary, entity.text, text, entity.label)
        return match or Match(missing=entity.text)


def examiner_files(ner: Recognisers | None, glossary: AnyPath | None) -> Iterator[Path]:
    """Lists the user's files that an examiner reads, without loading any."""
    yield from recogniser_files(ner)
    if glossary is not None:
        yield glossary_path(glossary)


def is_supported(
    entity: str,
    text: str,
    label: str | None = None,
    matcher: str = STRICT,
    *,
    glossary: AnyPath | None = None,
) -> bool:
    """Says whether `text` supports `entity`.

    `label` is the entity's type, such as "PERSON" or "MONEY". Only `strict` reads a `glossary`.
    """
    if load_matcher(matcher)(entity, text, label).supported:
        return True
    words = load_glossary(glossary if matcher == STRICT else None)
    return words.is_ignored(entity) or by_alias(words, entity, text, label) is not None
