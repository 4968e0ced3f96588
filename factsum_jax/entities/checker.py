"""Lists a summary's entities, and checks each against a text.

The metrics, the filter, the labels, the guard and `check` all use `EntityChecker`, so they agree.
The default matcher, `strict`, works on each text's "reading" (its text without markup) and corrects
the recogniser's entities. Other matchers get the raw texts and the uncorrected entities.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from factsum_jax.entities.figures.figure import Need
from factsum_jax.entities.figures.matcher import Stated, evidence
from factsum_jax.entities.glossary import glossary_path, load_glossary
from factsum_jax.entities.listing import Listing, list_entities
from factsum_jax.entities.reading.edits import PlainText
from factsum_jax.entities.reading.reader import read_text
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.recognisers.recogniser import (
    Recognisers,
    load_recogniser,
    recogniser_files,
)
from factsum_jax.entities.strict.aliases import by_alias
from factsum_jax.entities.strict.rules import strict
from factsum_jax.entities.strict.verbatim import verbatim
from factsum_jax.entities.support import Match, Verdict, load_matcher, match_entities
from factsum_jax.entities.types import Types
from factsum_jax.storage.paths import AnyPath

STRICT = "strict"
# The version of `strict`'s rules, recorded in stored data. Raise it whenever a result may change.
RULES = 5
_BARE_GENITIVE = ("da", "de", "nb", "nl", "sv")  # These write "Kölns" for "Köln's".


def rules_of(matcher: str) -> int:
    """Returns the version of a matcher's rules. Only those of `strict` ever change."""
    return RULES if matcher == STRICT else 1


def rules_in(stored: Mapping[str, Any]) -> int:
    return stored.get("rules", 1)


class EntityChecker:
    def __init__(
        self,
        ner: Recognisers,
        types: Types | None = None,
        glossary: AnyPath | None = None,
        matcher: str = STRICT,
    ) -> None:
        load_matcher(matcher)
        self._glossary, self._corrects = load_glossary(glossary), matcher == STRICT
        self._given = ner, glossary
        self.recogniser = load_recogniser(ner, types, has_figure_rules=self._corrects)

    @property
    def identity(self) -> dict[str, Any]:
        identity, glossary = self.recogniser.identity, self._glossary
        if glossary.name:
            identity["name"] += f" + {glossary.name}"
            identity["version"] += f" + {glossary.version}"
        return identity

    def listings(
        self,
        summaries: Sequence[str],
        sources: Sequence[str],
        readings: Sequence[PlainText] = (),
        for_all_matchers: bool = False,
    ) -> list[Listing]:
        """Lists each summary's entities. `readings` are their plain texts, if already computed.

        `for_all_matchers` also fills `Listing.recognised`, which matchers other than `strict` use.
        """
        if not self._corrects:
            found = self.recogniser.entities(summaries)
            return [
                Listing(t, PlainText(t), e, [], []) for t, e in zip(summaries, found, strict=True)
            ]
        readings = readings or list(map(read_text, summaries))
        # The recogniser must see no markup, so use the reading if making it edited the summary
        # (`steps` is not empty). Otherwise use the summary itself. A chat answer's reading has no
        # steps, because the caller has already cleaned that summary and put it on one line.
        plain = [r.text if r.steps else text for text, r in zip(summaries, readings, strict=True)]
        texts = list(dict.fromkeys([*plain, *(summaries if for_all_matchers else ())]))
        per_text = self.recogniser.findings(texts, not for_all_matchers)
        findings = dict(zip(texts, per_text, strict=True))
        listings = []
        for summary, source, reading, text in zip(summaries, sources, readings, plain, strict=True):
            ignored, document = self._glossary.ignored(reading.text), read_text(source).text
            lists = list_entities(reading.text, document, findings[text], self.recogniser, ignored)
            recognised = findings[summary].recognised if for_all_matchers else []
            listings.append(Listing(summary, reading, recognised, *lists))
        return listings

    def verdicts(
        self, listing: Listing, text: str, matcher: str = STRICT, every_mention: bool = False
    ) -> list[Verdict]:
        """Checks the listed entities of the chosen types against `text`.

        Without `every_mention`, the search for a name may stop after its first few matches.
        """
        if matcher != STRICT:
            return match_entities(listing.recognised, text, load_matcher(matcher))
        return self._strict_verdicts(listing.corrected, listing, text, every_mention)

    def figure_verdicts(self, listing: Listing, text: str) -> list[Verdict]:
        """Checks all the listed figures against `text`, whichever types are chosen."""
        return self._strict_verdicts(listing.figures, listing, text)

    def finds_any_name(self, summary: str, source: str) -> bool:
        """Says whether a summary has a name of any type, ignoring `types`."""
        ner, glossary = self._given
        return bool(EntityChecker(ner, None, glossary).listings([summary], [source])[0].corrected)

    def supports(self, name: str, text: str) -> bool:
        """Says whether a text supports a bare name, whose type and context are unknown."""
        if self._glossary.is_ignored(name):
            return True
        return self._name_match(name, read_text(text).text, None).supported

    def _strict_verdicts(
        self, entities: list[Stated], listing: Listing, text: str, every_mention: bool = False
    ) -> list[Verdict]:
        """Checks entities against the reading of `text`. Offsets refer to the raw texts."""
        if not entities:
            return []
        source, verdicts = read_text(text), []
        known: dict[tuple[str, str], Match] = {}  # Matches by (text, label).
        for entity, needs in entities:
            if needs:  # Only figures have `needs`: the values that the source must state.
                match = _as_given(self._figure_match(entity, needs, source.text), source)
            elif entity[:2] in known:
                match = known[entity[:2]]
            else:
                quick = None if every_mention else verbatim(entity.text, source.text, entity.label)
                match = quick or self._name_match(entity.text, source.text, entity.label)
                match = known[entity[:2]] = _as_given(match, source)
            start, end = listing.reading.span(entity.start, entity.end)
            as_written = Entity(listing.summary[start:end], entity.label, start, end)
            verdicts.append(Verdict(as_written, match))
        return verdicts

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


def _as_given(match: Match, source: PlainText) -> Match:
    """Maps a match's spans from the reading of a source back to its raw text."""
    if not source.steps:
        return match
    return match._replace(spans=tuple(source.span(*span) for span in match.spans))


def checker_files(ner: Recognisers | None, glossary: AnyPath | None) -> Iterator[Path]:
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
    if matcher == STRICT:
        entity, text = read_text(entity).text or entity, read_text(text).text
    if load_matcher(matcher)(entity, text, label).supported:
        return True
    words = load_glossary(glossary if matcher == STRICT else None)
    return words.is_ignored(entity) or by_alias(words, entity, text, label) is not None
