"""Detects a summary that the recogniser cannot read, which would otherwise pass by mistake."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from babel import Locale
from babel.lists import format_list

from factsum_jax.entities.dictionary import is_ordinary
from factsum_jax.entities.reading.reader import read_text
from factsum_jax.entities.recognisers.pipeline_names import BY_LANGUAGE, MULTILINGUAL
from factsum_jax.entities.recognisers.recogniser import Recogniser
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict.lexicon import word_set
from factsum_jax.entities.strict.words import WordIndex, read

CAUSES = {
    "other_language": "it is in a language that the recogniser does not read",
    "lower_case": "it is all in lower case",
    "upper_case": "it is all in upper case",
    "unrelated": "it has no name or figure, and almost no word of its source",
}
OTHER_LANGUAGE, LOWER_CASE, UPPER_CASE, UNRELATED = CAUSES

_SAMPLE = 1000  # Characters.
_SAMPLES = 100  # The most text samples that `Doubts` keeps for language identification.
_ENOUGH_WORDS = 3  # A text needs this many non-English words to count as another language.
_WORTH_NAMING = 0.01  # Identify languages (0.5 s) only if this share of summaries is in doubt.
_WORD = re.compile(r"[^\W\d_]{2,}")
# Finds a sentence that starts with a letter, and so should have a capital. A summary with no such
# sentence, such as "300 people came.", is not doubted for being all in lower case.
_OPENS_IN_LOWER_CASE = re.compile(r"(?:^|[.!?] |\n)\W{0,4}[^\W\d_]\S{0,40} ")
_FOUR_WORDS = re.compile(r"\b(?:[^\W\d_]{2,40} ){3}[^\W\d_]")
_NOT_LATIN = re.compile(r"[^\0-\u024f]")
_PLAINLY_ENGLISH = word_set("the and with has have that from been their after")
# Language codes that py3langid confuses, mapped to the code that recognisers use.
_SAME = {"no": "nb", "nn": "nb", "bs": "hr", "ary": "ar", "arz": "ar", "wuu": "zh", "yue": "zh"}
# `is_unrelated` counts shared words within windows of this many source words, because a long
# source contains almost any word somewhere.
_PASSAGE = 50
_STEM = 5  # Letters.
_CONTRACTIONS = word_set("cant dont doesnt didnt isnt wont couldnt")


class Doubt(NamedTuple):
    cause: str
    sample: str = ""  # Text from which to identify the language, if the cause is OTHER_LANGUAGE.


def doubt_about(summary: str, document: str, recogniser: Recogniser) -> Doubt | None:
    """Returns a doubt if a summary's language or case would hide its names from the recogniser."""
    if sample := _in_other_language(summary[:_SAMPLE], document[:_SAMPLE], recogniser.languages):
        return Doubt(OTHER_LANGUAGE, sample)
    # Skip the letter-case tests if names are not wanted, or in English, where `names_of` also
    # handles text that is all in one case.
    if not recogniser.wants_names or recogniser.corrects_names:
        return None
    if re.sub(r"\bI\b", "i", summary).islower() and _OPENS_IN_LOWER_CASE.search(summary):
        return Doubt(LOWER_CASE)
    return Doubt(UPPER_CASE) if summary.isupper() and _FOUR_WORDS.search(summary) else None


def is_unrelated(summary: str, document: str) -> bool:
    """Says whether a text shares almost no words with its source, as an error message does."""
    stems = {
        key[:_STEM]
        for key in WordIndex(summary).keys
        if (len(key) > 2 or not key.isascii()) and not (is_stop_word(key) or key in _CONTRACTIONS)
    }
    source = [key[:_STEM] for key in read(read_text(document).text).keys]
    starts = range(0, len(source), _PASSAGE // 2)
    shared = max((len(stems.intersection(source[at : at + _PASSAGE])) for at in starts), default=0)
    return shared == 0 or (shared == 1 and len(stems) > 2)


def _in_other_language(summary: str, document: str, known: set[str]) -> str:
    """Returns a sample for language identification, or "" if the summary's language is `known`."""
    if not known or not _WORD.search(summary) or _is_in(summary, known):
        return ""
    if _shows_language(document) and not _is_in(document, known):
        both = f"{summary} {document}"
        is_clear = _shows_language(summary)
        # If only English is known and the summary is clearly not English, py3langid is not needed.
        is_plain = known == {"en"} and is_clear
        sample = summary if is_clear else both
        return sample if is_plain or _likeliest(both)[0] not in known else ""
    # Require a short word as a sign of prose, so that a list of drugs is not taken for a language.
    is_prose = _shows_language(summary) and re.search(r" [^\W\d_]{1,3} ", summary)
    is_other = _is_in_another_script(summary) or is_prose
    return summary if is_other and _likeliest(summary)[0] not in known else ""


def _is_in(text: str, known: set[str]) -> bool:
    if "en" in known and _is_english(text):
        return True
    if known == {"en"}:
        return False
    first, second = _likeliest(text)
    return first in known or (second in known and "en" not in (first, second))


def _is_english(text: str) -> bool:
    words = _WORD.findall(text)
    if 30 * sum(word.lower() in _PLAINLY_ENGLISH for word in words) >= len(words):
        return True
    common = _not_names(text)
    return 3 * sum(map(is_ordinary, common)) >= 2 * len(common) and not _is_in_another_script(text)


def _shows_language(text: str) -> bool:
    """Says whether a text has several non-English words, or is mostly in a non-Latin script."""
    unknown = {word for word in _not_names(text) if not is_ordinary(word)}
    return len(unknown) >= _ENOUGH_WORDS or _is_in_another_script(text)


def _not_names(text: str) -> list[str]:
    return [word for word in _WORD.findall(text)[:100] if not word[0].isupper()]


def _is_in_another_script(text: str) -> bool:
    letters = "".join(_WORD.findall(text))
    return 2 * len(_NOT_LATIN.findall(letters)) > len(letters)


def _likeliest(text: str) -> list[str]:
    return [_SAME.get(code, code) for code, _ in _identifier().rank(text)[:2]]


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


class Doubts:
    """Counts the summaries that cannot be judged, by cause, out of all that are added."""

    def __init__(self) -> None:
        self._summaries, self._causes, self._samples = 0, Counter[str](), list[str]()
        self._stride = 1

    def add(self, doubt: Doubt | None) -> None:
        self._summaries += 1
        if doubt:
            self._causes[doubt.cause] += 1
            if doubt.sample and (self._causes[doubt.cause] - 1) % self._stride == 0:
                self._samples.append(doubt.sample)
            if len(self._samples) == _SAMPLES:
                self._samples, self._stride = self._samples[::2], 2 * self._stride

    def described(self) -> dict[str, Any]:
        return described(self._causes, self._samples, self._summaries)


def described(causes: Mapping[str, int], samples: Sequence[str], summaries: int) -> dict[str, Any]:
    """Returns the count for each cause, and the commonest languages among the samples."""
    counts, found = {cause: causes.get(cause, 0) for cause in CAUSES}, Counter[str]()
    if counts[OTHER_LANGUAGE] >= _WORTH_NAMING * summaries:
        found.update(_likeliest(sample)[0] for sample in samples)
    # Omit languages with 10% of the samples or less, which may be misidentified.
    languages = [code for code, count in found.most_common() if 10 * count > found.total()]
    return counts | {"language": next(iter(languages), None), "languages": languages}


def warnings_about(doubts: Mapping[str, Any], name: str) -> list[str]:
    """Returns the `warnings` for the summaries of `name`, or a warning that none has an entity."""
    lines = warnings(doubts, lambda count: f"{count:,} of the summaries of {name}")
    if doubts["names_nothing"] and not lines:
        lines.append(
            f"None of the summaries of {name} has an entity of the types that count. If they do "
            "hold some, pass --ner a recogniser that knows them, or --types the ones that count."
        )
    return lines


def warnings(
    doubts: Mapping[str, Any], subject: Callable[[int], str], in_python: bool = False
) -> list[str]:
    """Writes a warning for each cause in `Doubts.described()`, with what to do about it.

    `subject` turns a count into words, such as "3 of the summaries". With `in_python`, the advice
    names a keyword argument and not a flag.
    """
    ner, ner_as = ("ner=", "ner={!r}") if in_python else ("--ner", "--ner {}")
    lines = []
    if count := doubts["other_language"]:
        codes = doubts["languages"]
        names = format_list([Locale("en").languages.get(code, code) for code in codes], locale="en")
        cause = f"the language seems to be {names}, which" if codes else "the language is one that"
        pipeline = BY_LANGUAGE.get(doubts["language"], MULTILINGUAL)
        otherwise = "a tagger for that language"
        if len(codes) > 1:
            cause = f"their languages seem to be {names}, which"
            pipeline, otherwise = MULTILINGUAL, "score each language apart with its own recogniser"
        lines.append(
            f"{subject(count)} cannot be judged: {cause} the recogniser does not read. "
            f"Pass {ner_as.format(pipeline)}, or {otherwise}."
        )
    if count := doubts[UNRELATED]:
        lines.append(
            f"{subject(count)} cannot be judged: there is no name or figure, and almost no word "
            "of the source. It may be an error message, a refusal, or about another document. "
            f"If it does name things, pass {ner} a recogniser that knows them."
        )
    for cause in filter(doubts.get, (LOWER_CASE, UPPER_CASE)):
        case = cause.replace("_", " ")
        lines.append(
            f"{subject(doubts[cause])} cannot be judged for names: the text is all in {case}, "
            "where the recogniser misses most of them. Use the text with its capitals as they were "
            f"written, or pass {ner} with a list of terms or a tagger that was trained on {case}."
        )
    return lines
