"""Cuts a text into sentences by its punctuation alone, in any language."""

import regex

from factsum_jax.corpus.spans import Span, spans_between

# `STOP` is end punctuation that follows no initial or title. A trained splitter would take longer
# than all the rest of a document's preparation.
TITLES = "Mr|Mrs|Ms|Dr|Prof|St|Gen|Gov|Sen|Rep|Lt|Col|Sgt|Capt|Rev|Jr|vs"
_CLOSING = r"""['"”’»)\]」』]*"""
STOP = rf"(?<!\b(?:\p{{Lu}}|(?i:{TITLES})))[.!?…।؟]{_CLOSING}"
WIDE_STOP = rf"[。！？]{_CLOSING}"  # No space follows these.
_START = regex.compile(
    rf"""(?:{STOP}\s+|{WIDE_STOP}\s*)(?=['"“‘«(「『]?(?P<first>\p{{L}}))|[\r\n]\s*"""
)
_END = regex.compile(rf"(?:{STOP}|{WIDE_STOP})\Z")
_CAPITAL = regex.compile(r"\p{Lu}")


def sentences_of(text: str) -> list[Span]:
    """Returns the spans of a text's sentences.

    Each line starts one. Within a line, a lower-case word does only in uncased text.
    """
    is_cased, starts = _CAPITAL.search(text), []
    for found in _START.finditer(text):
        if not (is_cased and (found["first"] or "").islower()) or "\n" in found[0]:
            starts.append(found.end())
    return spans_between(text, starts)


def ends_a_sentence(text: str) -> bool:
    return _END.search(text) is not None


def without_unfinished(text: str) -> str:
    """Drops the last sentence of a truncated text, unless it has end punctuation."""
    if ends_a_sentence(text := text.rstrip()) or not text:
        return text
    return text[: sentences_of(text)[-1][0]].rstrip()
