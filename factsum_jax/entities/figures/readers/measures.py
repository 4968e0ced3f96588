"""Reads a *measure*: a scale or a unit stated apart from its numbers, as "(in millions)" is."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from factsum_jax.entities.figures import english
from factsum_jax.entities.figures.language import language
from factsum_jax.entities.figures.readers.amounts import Amount, read_amount
from factsum_jax.entities.figures.readers.numerals import Text
from factsum_jax.entities.figures.units import SHARE, Unit

_SCALES = english.SCALES | english.SHORT_SCALES | english.SCALE_LETTERS | {"000": 1000}
_WORD = "thousand|million|billion|trillion|lakh|crore"
_CURRENCY = r"(?:[$£€¥₹]|\bRs\.?|\b(?-i:[A-Z]{3}))"
_MONEY = rf"{_CURRENCY}|(?:\S{{1,12}}\ ){{0,2}}(?:dollar|euro|pound|yen|yuan|rupee|franc|share)"
_SCALE = re.compile(
    rf"""(?:\bin\ (?:\w{{0,2}}{_CURRENCY}\ ?)?|[(_\t]|^)({_WORD})s?  # As in "in millions".
    (?=\ ?[-–(),:;._$£€\t\r\n]|\Z|\ (?:except|unless|and\ per|of\ (?:{_MONEY})|{_CURRENCY}))
    |(?<![\d.,])(?:{_CURRENCY}\ ?['’‘]?|(?:\(|\bin\ )['’‘]?|(?<!\S)['’‘])  # As in "£'000".
    (000)(?:['’]?s)?(?!\w|,\d)
    |{_CURRENCY}\ ?['’‘]?(?P<money>{_WORD}|mn?|mm|bn?|k|cr)s?\b(?!-)  # As in "$m".""",
    re.I | re.X | re.M,
)
# As in "except per share".
EXCEPTIONS = re.compile(r"(?i)\b(?:except|excluding|other than)\b[^)]*")
SCALE_WORDS = frozenset({"000", *(f"{word}s" for word in _WORD.split("|"))})
_IS_A_SHARE = re.compile(r"(?i)(?<!\d)(?<!\d )%|\bper ?cent")
_MAY_BE_A_UNIT = re.compile(r"[(\[](?:in )?([^()\[\]]{1,30})[)\]]|(?:^|\bin |, |_)([^\s_]{1,20})$")
LONGEST_HEAD = 200  # Characters.
_AROUND = 24  # Characters, within which a caption names its currency.


class Measure(NamedTuple):
    scale: int = 0  # 0 if none is stated.
    units: Sequence[Unit] = ()

    def of(self, amount: Amount) -> Amount:
        """Returns the amount with this scale and unit, where it has none of its own.

        A bare number that gains a currency keeps a second reading as a count, such as of shares.
        """
        number, units = amount.number, amount.units or self.units
        if self.scale > 1 == number.scale:
            number = number.scaled(self.scale, number.stop)
        if (number, units) == (amount.number, amount.units):
            return amount
        may_count = not amount.units and bool(units) and units[0].label == "MONEY"
        count = amount._replace(number=number, counts=True, other=None) if may_count else None
        written = amount.number.value
        return amount._replace(number=number, units=units, other=count, in_a_cell=written)


class Caption(NamedTuple):
    start: int
    end: int
    measure: Measure


def captions_of(text: str, lang: str) -> Iterator[Caption]:
    for found in _SCALE.finditer(text):
        units = currency_in(text[max(found.start() - _AROUND, 0) : found.end() + _AROUND], lang)
        if not found["money"] or currency_in(found[0].removesuffix(found["money"]), lang):
            scale = _SCALES[found[found.lastindex or 0].lower()]
            yield Caption(*found.span(), Measure(scale, units))


@lru_cache(maxsize=1 << 10)
def measure_of(head: str, lang: str) -> Measure:
    """Reads a head such as "Dose (mg)", "Revenue, $m" or "% change"."""
    head = head.strip(" .:")[-LONGEST_HEAD:]
    if caption := next(captions_of(head, lang), None):
        return caption.measure
    if _IS_A_SHARE.search(EXCEPTIONS.sub("", head)):
        return Measure(units=[SHARE])
    for found in _MAY_BE_A_UNIT.finditer(head):
        text = Text(f"1 {found[1] or found[2]}", language(lang))
        number = text.numeral(0)
        assert number
        amount = read_amount(text, number)
        is_all = text.words[amount.stop] in ("", "/", "per") and amount.number == number
        # A heading such as "Year" or "Day", or a single letter, is a label and not a unit.
        is_a_label = not found[1] and (head.istitle() or len(found[2]) == 1) and found[2].isalpha()
        if amount.units and is_all and not is_a_label:
            return Measure(units=amount.units)
    return Measure()


def currency_in(words: str, lang: str) -> Sequence[Unit]:
    """Returns the first currency that is named, if any. A code must be in capitals."""
    text = Text(words, language(lang))
    for at in range(len(text)):
        units = text.language.units.starting(text.words, at)[0]
        is_a_word = len(text.words[at]) == 3 and not text.written(at).isupper()
        if units and units[0].label == "MONEY" and units[0].size == 1 and not is_a_word:
            return units[:1]
    return ()
