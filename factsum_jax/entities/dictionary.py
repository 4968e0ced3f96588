"""Tells ordinary English words from proper names, by the Hunspell dictionary that spylls ships."""

import re
from functools import cache, lru_cache
from importlib.resources import files

from spylls.hunspell import readers
from spylls.hunspell.algo.lookup import Lookup
from spylls.hunspell.data.dic import Dic, Word
from spylls.hunspell.readers.file_reader import BaseReader

# The dictionary is American and general, so these cover British spellings and technical words.
_BRITISH = re.compile(r"(?<=..o)u(?=r)|(?<=.el)l(?=ed|ing|er)|(?<=gram)me")
_TO_AMERICAN = (("is(?=e|ing|ation)", "iz"), ("tre(?=s?$)", "ter"), ("ence", "ense"))
_AFFIX = re.compile(
    r"^(?:non|under|un|over|pre|post|anti|multi|sub|inter|intra|hyper|hypo|cyber)(?=.{4})"
    r"|^a(?=.{7})|(?<=.{4})(?:up|out|off|ness|less|ship)s?$"
)
_TECHNICAL = re.compile(
    r".{3}(?:itis|a?emia|[oa]sis|ectomy|[os]tomy|scopy|plasty|pathy|algia|penia|uria|pnea|phagia"
    r"|rrhea|cardia|megaly|graphy|gram|ology|ologic|ological|cephalic|vascular|ically"
    r"|matic|ility|ment|tion|ously|ized|izing|atory|utory|tinal|urinary|keletal)s?$"
)
_DERIVED = re.compile(r"^non|.{4}(?:al|ic|ar|[rl]y|ive|ous|ile|ing|ed|s|ship|men|er)$")


@lru_cache(maxsize=1 << 16)
def is_ordinary(word: str) -> bool:
    """Says whether a word's lower-case form is English: true for "Bill", but not for "Lisbon"."""
    lower = word.lower()
    if len(lower) > 40 or not lower.isalpha():
        return False
    if is_spelled(lower):
        return True
    if is_proper(word):
        return False
    forms = [_BRITISH.sub("", lower), *(re.sub(old, new, lower) for old, new in _TO_AMERICAN)]
    forms.append(_AFFIX.sub("", lower, 1))
    return _TECHNICAL.search(lower) is not None or any(map(is_spelled, {*forms} - {lower}))


def is_derived(word: str) -> bool:
    """Says whether a word is built from another, as "Urology", "Wintry" and "Nonsmoker" are."""
    lower = word.lower()
    return any(pattern.search(lower) for pattern in (_TECHNICAL, _DERIVED)) and not is_proper(word)


def is_listed(word: str) -> bool:
    """Says whether the dictionary has this exact stem: "WHO", but not "NOT" or "denies"."""
    return bool(_dictionary().dic.homonyms(word))


def is_proper(word: str) -> bool:
    """Says whether the dictionary lists a word as a name, as it does "Bill" and "Lisbon"."""
    return is_listed(word.capitalize())


def is_a_common_acronym(word: str) -> bool:
    """Says whether an acronym is a noun with a plural, as "TV" is and "FBI" is not."""
    entries = _dictionary().dic.homonyms(word.removesuffix("s"))
    return word[:2].isupper() and any("S" in entry.flags for entry in entries)


def is_spelled(word: str) -> bool:
    """Says whether the dictionary has this word in this case, as a stem or inflected."""
    return any(_dictionary().good_forms(word, capitalization=False, compound_forms=False))


class _Stems(Dic):
    """Parses an entry when it is asked for. Parsing all 50,000 would add 0.3 s to every start."""

    def __init__(self, lines: list[str]) -> None:
        super().__init__([])
        self._flags = dict(line.partition("/")[::2] for line in lines)

    def homonyms(self, stem: str, *, ignorecase: bool = False) -> list[Word]:
        if stem not in self._flags:
            return []
        return [Word(stem, set(self._flags[stem]), {}, [], None)]


@cache
def _dictionary() -> Lookup:
    folder = files("spylls.hunspell") / "data" / "en"
    with (folder / "en_US.aff").open(encoding="utf-8") as rules:
        affixes, _ = readers.read_aff(_Opened(rules))
    return Lookup(affixes, _Stems((folder / "en_US.dic").read_text("utf-8").splitlines()))


class _Opened(BaseReader):
    """Reads a file that is open already. spylls's own reader would never close it."""

    def reset_encoding(self, encoding: str) -> None:
        pass
