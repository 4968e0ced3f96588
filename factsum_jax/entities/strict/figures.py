"""Matches a figure that comes as a plain string, from a caller or a custom recogniser."""

from bisect import bisect_left

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.figures.english import HEDGE_WORDS
from factsum_jax.entities.figures.matcher import evidence, stated_figures
from factsum_jax.entities.strict import russian
from factsum_jax.entities.strict.words import WordIndex, read
from factsum_jax.entities.support import Match

_CLOSE = 20  # Characters.


def is_one_figure(entity: str) -> bool:
    found = stated_figures(entity, "en") if any(map(str.isdigit, entity)) else []
    return len(found) == 1 and not _other_words(entity, [found[0].entity[2:]])


def match(entity: str, text: str) -> Match:
    """Matches if the text supports every figure, and has the entity's other words nearby."""
    lang = "ru" if any(map(russian.lemmas, WordIndex(entity).written)) else "en"
    figures = stated_figures(entity, lang, with_idioms=True)
    found = {figure.entity.text: evidence(figure.needs, text, lang) for figure in figures}
    for word in _other_words(entity, [figure.entity[2:] for figure in figures]):
        words = russian.in_forms_of(name := WordIndex(word), read(text))
        found[word] = list(map(words.span, words.runs(name.keys)))
    if not found and entity.strip() and (at := text.find(entity)) >= 0:
        return Match((entity,), ((at, at + len(entity)),), whole=True)
    if absent := [part for part, spans in found.items() if not spans]:
        return Match(missing=" ".join(absent) if len(absent) < len(found) else entity)
    first, *others = found.values() or [[]]
    reach = _CLOSE + len(entity)
    spans = [span for span in first if all(_has_near(other, span, reach) for other in others)]
    return Match((entity,), tuple(spans), whole=True) if spans else Match(missing=entity)


def _other_words(entity: str, figures: list[Span]) -> list[str]:
    words = WordIndex(entity)
    spans = (words.span((at, at + 1)) for at in range(len(words)))
    outside = (span for span in spans if not any(a < span[1] and span[0] < b for a, b in figures))
    return [entity[a:b] for a, b in outside if entity[a:b].lower() not in HEDGE_WORDS]


def _has_near(spans: list[Span], span: Span, reach: int) -> bool:
    return bisect_left(spans, (span[0] - reach,)) < bisect_left(spans, (span[1] + reach,))
