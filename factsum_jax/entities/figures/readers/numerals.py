"""Reads a number, in digits or in words, with any scale such as "million"."""

import re
from decimal import Decimal
from typing import Any, NamedTuple

from factsum_jax.entities.figures import english
from factsum_jax.entities.figures.language import Language
from factsum_jax.entities.figures.tokens import DASHES, Phrases, TokenisedText

# The languages, besides English, in which numbers written as words are read (by text2num).
_IN_WORDS = ("de", "es", "fr", "it", "nl", "pt")
_GROUPED = {
    mark: re.compile(
        rf"(?:\d+|\d{{1,3}}(?:[{group}\s'’]\d{{2,3}})*[{group}\s'’]\d{{3}})(?:\{mark}\d+)?"
    )
    for mark, group in (".,", ",.")
}
_ONE, _HALF = Decimal(1), Decimal("0.5")
_VULGAR = {"½": _HALF, "¼": Decimal("0.25"), "¾": Decimal("0.75")}
_AND_A_PART = Phrases(
    (form, _VULGAR[part])
    for part, phrases in {
        "½": ("1/2", "and a half", "and half", "and one half", "and one-half"),
        "¼": ("1/4", "and a quarter", "and one-quarter"),
        "¾": ("3/4", "and three quarters", "and three-quarters"),
    }.items()
    for phrase in phrases
    for form in (phrase, phrase.replace(" ", "-"))
)
_TIMES = ("×", "x", "*", "·", "⋅")


class Numeral(NamedTuple):
    value: Decimal  # It includes the scale.
    last_place: Decimal  # The place value of the last written digit.
    first: int
    stop: int
    scale: int = 1
    is_ordinal: bool = False

    def scaled(self, scale: int, stop: int) -> "Numeral":
        value, last_place = self.value * scale, self.last_place * scale
        return Numeral(value, last_place, self.first, stop, self.scale * scale)

    @property
    def is_whole(self) -> bool:
        """Says whether it is written as a plain whole number, with no decimals and no scale."""
        return self.last_place == 1 and self.scale == 1


class Text(TokenisedText):
    def __init__(self, text: str, language: Language) -> None:
        super().__init__(text)
        self.language, self.has_capitals = language, not text.islower()
        self.foreign = _foreign(self.words, language.code) if language.code in _IN_WORDS else {}
        if language.base_form:
            self.words = list(map(language.base_form, self.words))

    def numeral(self, at: int) -> Numeral | None:
        if self.words[at][:1].isdecimal():
            found = self._in_digits(at)
        elif self.words[at] in _VULGAR:
            found = Numeral(_VULGAR[self.words[at]], Decimal("0.01"), at, at + 1)
        else:
            found = self._in_words(at) if self.language.is_english else self.foreign.get(at)
        if found is None or found.is_ordinal:
            return found
        found = self._with_half(self._with_exponent(found))
        for _ in range(2):  # As in "2 hundred thousand".
            after = self.past_hyphen(found.stop)
            if scale := self.language.scales.get(self.words[after]):
                is_short = not self.language.is_english and self.words[after + 1] == "."
                has_dot = is_short and bool(self.language.units.starting(self.words, after + 2)[0])
                found = found.scaled(scale, after + 1 + has_dot)
        return found

    def whole_number(self, at: int) -> int | None:
        return int(self.words[at]) if self.words[at].isdecimal() else None

    def _in_digits(self, at: int) -> Numeral | None:
        word = self.words[at]
        if word.isdecimal():
            after = self.words[at + 1]
            if after in english.ORDINAL_ENDINGS and self.is_attached(at + 1):
                return Numeral(Decimal(word), _ONE, at, at + 2, is_ordinal=True)
            if self.words[at - 1] == "." and self.is_attached(at) and self._dot_is_decimal(at - 1):
                return Numeral(Decimal(f".{word}"), _ONE.scaleb(-len(word)), at - 1, at + 1)
            return Numeral(Decimal(word), _ONE, at, at + 1)
        # Try the language's decimal mark first, then the other: "2,5" is 2.5 even in English.
        for mark in sorted(".,", key=lambda mark: mark != self.language.decimal_mark):
            if _GROUPED[mark].fullmatch(word):
                whole, _, decimals = word.partition(mark)
                value = Decimal(f"{''.join(filter(str.isdecimal, whole))}.{decimals}")
                return Numeral(value, _ONE.scaleb(-len(decimals)), at, at + 1)
        return None

    def _dot_is_decimal(self, at: int) -> bool:
        """Says whether a dot opens a number, as in ".5 mg" and "$.50"."""
        return not self.is_attached(at) or self.words[at - 1] in ("$", "£", "€", "(", "-")

    def _in_words(self, first: int) -> Numeral | None:
        # `parts` holds the terms to add, largest first: [200, 40, 3] for "two hundred forty-three".
        words, parts, at, stop = self.words, list[int](), first, first
        while True:
            word = words[at]
            value = english.CARDINALS.get(word, english.ORDINALS.get(word))
            if value is not None and (not parts or _fits(value, parts[-1])):
                if word in english.ORDINALS:
                    if (
                        word == "second"
                        and parts[-1:] in ([30], [60], [90])
                        and words[at - 1] != "-"
                    ):
                        break  # As in "a thirty second delay".
                    return Numeral(Decimal(sum(parts) + value), _ONE, first, at + 1, 1, True)
                parts.append(value)
            elif (scale := english.SCALES.get(word)) and (not parts or parts[-1] < scale):
                smaller = [part for part in parts if part < scale]
                parts = [*parts[: len(parts) - len(smaller)], (sum(smaller) or 1) * scale]
            else:
                break
            stop = at + 1
            at = self.past_hyphen(stop) + (words[stop] == "and" and parts[-1] >= 100)
        if not parts and words[first] == "point":  # As in "point five milligrams".
            found = self._with_decimals(Numeral(Decimal(0), _ONE, first, first))
            has_unit = found.stop > first and self.language.units.starting(words, found.stop)[0]
            return found if has_unit else None
        if not parts:
            return None
        scale = english.SCALES.get(words[stop - 1], 1) if parts[-1] >= 10**6 else 1
        return self._with_decimals(Numeral(Decimal(sum(parts)), Decimal(scale), first, stop, scale))

    def _with_decimals(self, found: Numeral) -> Numeral:
        """Reads the rest of "two point five"."""
        at, digits = found.stop + 1, ""
        while self.words[found.stop] == "point" and self.words[at] in english.CARDINALS:
            number, at = english.CARDINALS[self.words[at]], at + 1
            units = english.CARDINALS.get(self.words[self.past_hyphen(at)], 0)
            if number >= 20 and 0 < units < 10:  # As in "two point twenty-five".
                number, at = number + units, self.past_hyphen(at) + 1
            digits += str(number)
        if not digits:
            return found
        value = found.value + Decimal(f".{digits}")
        return Numeral(value, _ONE.scaleb(-len(digits)), found.first, at)

    def _with_exponent(self, found: Numeral) -> Numeral:
        """Reads the rest of "4.1 x 10^9", "10^9", "2^10" and "3e-4"."""
        words, at = self.words, found.stop
        if words[at] in _TIMES and words[at + 1] == "10" and words[at + 2] in ("^", "*"):
            base, at = found, at + 3
        elif words[at] == "^" and words[found.first] == "2" and len(words[at + 1]) <= 2:
            power = self.whole_number(at + 1)
            return found if power is None else Numeral(_ONE * 2**power, _ONE, found.first, at + 2)
        elif words[at] == "^" and words[found.first] == "10":
            base, at = found._replace(value=_ONE), at + 1
        elif words[at] == "e" and self.is_attached(at) and self.is_attached(at + 1):
            base, at = found, at + 1
        else:
            return found
        sign = -1 if words[at] in DASHES else 1
        at += sign < 0 or words[at] == "+"
        if len(words[at]) > 3 or (power := self.whole_number(at)) is None:
            return found
        value, last_place = (n.scaleb(sign * power) for n in (base.value, base.last_place))
        return Numeral(value, last_place, found.first, at + 1, 10**power if sign > 0 else 1)

    def _with_half(self, found: Numeral) -> Numeral:
        """Reads the rest of "two and a half", "2½" and "2 1/2"."""
        at = self.past_hyphen(found.stop)
        if self.words[at] in _VULGAR:
            part, stop = _VULGAR[self.words[at]], at + 1
        elif (named := _AND_A_PART.starting(self.words, at))[0]:
            (part,), stop = named
        else:
            return found
        return Numeral(found.value + part, Decimal("0.1"), found.first, stop)


def _fits(value: int, before: int) -> bool:
    """Says whether a value can follow the part before it, as five can follow twenty."""
    return before >= 20 and value > 0 and before % 10 ** len(str(value)) == 0


def _foreign(words: list[str], code: str) -> dict[int, Numeral]:
    """Finds the numbers that are written in words, by their first tokens."""
    from text_to_num import Token, find_numbers

    class Word(Token):
        def __init__(self, word: str) -> None:
            self._word = word if word.isalpha() or word == "-" else "."

        def text(self) -> str:
            return self._word

    found: list[Any] = find_numbers(list(map(Word, words)), code, 0)
    return {
        n.start: Numeral(Decimal(str(n.value)), _ONE, n.start, n.end, is_ordinal=n.is_ordinal)
        for n in found
    }
