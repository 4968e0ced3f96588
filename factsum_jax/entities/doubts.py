"""Notices a summary that the recogniser cannot read, whose verdicts would look clean by mistake."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from babel import Locale

from factsum_jax.entities.dictionary import is_ordinary
from factsum_jax.entities.recognisers.pipeline_names import BY_LANGUAGE, MULTILINGUAL
from factsum_jax.entities.recognisers.recogniser import Recogniser
from factsum_jax.entities.strict.lexicon import word_set

Doubt = str  # This is `LOWER_CASE`, or the code of the language that the summary is in.
LOWER_CASE = "lower case"

_SAMPLE = 1000  # Characters.
_ENOUGH_LETTERS = 60  # With fewer, the document must be in another language too.
_WORD = re.compile(r"[^\W\d_]{2,}")
# "300 people came." has no capital, and lacks none.
_OPENS_IN_LOWER_CASE = re.compile(r"(?:^|[.!?] |\n)\W{0,4}[^\W\d_]\S{0,40} ")
_PLAINLY_ENGLISH = word_set("the and with has have that from been their after")
_SAME = {"no": "nb", "nn": "nb", "bs": "hr"}


def doubt_about(summary: str, document: str, recogniser: Recogniser) -> Doubt | None:
    if other := _other_language(summary[:_SAMPLE], document[:_SAMPLE], recogniser.languages):
        return other
    is_lower = summary.islower() and _OPENS_IN_LOWER_CASE.search(summary) is not None
    return LOWER_CASE if is_lower and recogniser.finds_names else None


def _other_language(summary: str, document: str, known: set[str]) -> str | None:
    words = _WORD.findall(summary)
    if not known or not words or ("en" in known and _is_english(words)):
        return None
    if not (language := _unless_known(summary, known)):
        return None
    is_english = "en" in known and _is_english(_WORD.findall(document))
    of_document = None if is_english else _unless_known(document, known)
    return language if sum(map(len, words)) > _ENOUGH_LETTERS else of_document


def _is_english(words: list[str]) -> bool:
    """Passes most English at once, so that the language identifier is seldom loaded."""
    if 30 * sum(word.lower() in _PLAINLY_ENGLISH for word in words) >= len(words):
        return True
    common = [word for word in words[:50] if not (word.isascii() and word[0].isupper())]
    return 3 * sum(map(is_ordinary, common)) >= 2 * len(common)


def _unless_known(text: str, known: set[str]) -> str | None:
    """Returns a text's language, unless a known one is the likeliest or the next."""
    first, second, *_ = (_SAME.get(code, code) for code, _ in _identifier().rank(text))
    return None if first in known or (second in known and "en" not in (first, second)) else first


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # It takes half a second to load.

    return LanguageIdentifier.from_model_file(MODEL_FILE)


def described(doubts: Counter[Doubt]) -> dict[str, Any]:
    """Returns the counts of doubtful summaries, as a result has them."""
    languages = [(code, n) for code, n in doubts.most_common() if code != LOWER_CASE]
    return {
        "other_language": sum(n for _, n in languages),
        "language": languages[0][0] if languages else None,
        "lower_case": doubts[LOWER_CASE],
    }


def warnings_about(doubts: Mapping[str, Any], name: str) -> list[str]:
    """Words the doubts about a file's or a system's summaries, which may also name nothing."""
    lines = warnings(doubts, lambda count: f"{count:,} of the summaries of {name}")
    if doubts["names_nothing"] and not lines:
        lines.append(
            f"None of the summaries of {name} names anything, so no name was checked. If they do "
            "hold names, pass --ner a recogniser that knows them, or --types the ones that count."
        )
    return lines


def warnings(doubts: Mapping[str, Any], subject: Callable[[int], str]) -> list[str]:
    """Words what `described` counts, with the cure. `subject` names so many summaries."""
    lines = []
    if count := doubts["other_language"]:
        code = doubts["language"]
        name = Locale("en").languages.get(code, code)
        lines.append(
            f"{subject(count)} cannot be judged: the language seems to be {name}, which the "
            f"recogniser does not read. Pass --ner {BY_LANGUAGE.get(code, MULTILINGUAL)}, or a "
            "tagger for that language."
        )
    if count := doubts["lower_case"]:
        lines.append(
            f"{subject(count)} cannot be judged for names: the text is all in lower case, where "
            "the recogniser misses most of them. Use the text with its capitals, or pass --ner "
            "with a list of terms or a tagger that was trained on lower case."
        )
    return lines
