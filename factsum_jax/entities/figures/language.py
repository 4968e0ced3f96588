"""Gathers the words that a language writes figures with. Most come from Unicode's CLDR."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from babel import Locale, localedata
from babel.numbers import get_decimal_symbol, get_territory_currencies

from factsum_jax.entities.figures import english
from factsum_jax.entities.figures.tokens import Phrases
from factsum_jax.entities.figures.units import SHARE, SYMBOLS, UNITS, Unit
from factsum_jax.entities.strict.lexicon import word_set
from factsum_jax.entities.strict.russian import lemma

_PER_CENT = "prozent, pour cent, por ciento, por cento, per cento, procent, процент"
# Only these match as a bare noun. Others, such as "real" and "won", are also everyday words.
_FAMILIAR_CURRENCIES = word_set(
    """dollar euro pound yen yuan rupee ruble franc peso dinar dirham riyal shekel lira krona krone
    naira rand baht ringgit rupiah zloty hryvnia shilling"""
)
_CODES_THAT_ARE_WORDS = word_set("ALL TOP TRY CUP PEN MAD GEL SOS BOB MOP COP")


@dataclass(frozen=True)
class Language:
    code: str
    decimal_mark: str
    scales: dict[str, int]
    months: dict[str, int]
    short_months: dict[str, int]
    weekdays: dict[str, int]
    short_weekdays: dict[str, int]
    symbols: Phrases[Unit]  # Currencies that may precede a number.
    units: Phrases[Unit]
    base_form: Callable[[str], str] | None  # A lemmatiser, for Russian.

    @cached_property
    def month_names(self) -> frozenset[str]:
        return frozenset({*self.months, *self.short_months})

    @cached_property
    def is_english(self) -> bool:
        return self.code == "en"


@cache
def language(code: str) -> Language:
    """Returns the words of a language, by its code, or English's if CLDR lacks it."""
    locale = Locale.parse(code if localedata.exists(code) else "en")
    is_english = locale.language == "en"
    codes = {code: _currency(code) for code in _currencies_in_use()}
    units = [*SYMBOLS.items(), *UNITS, *_currency_names(Locale("en"), codes)]
    if not is_english:  # Keep only the abbreviations, which other languages share.
        units = [(name, unit) for name, unit in units if len(name) <= 3 and unit.label != "DATE"]
        units += [*_currency_names(locale, codes), *((w, SHARE) for w in _PER_CENT.split(", "))]
    months, days = locale.months, locale.days
    return Language(
        locale.language,
        get_decimal_symbol(locale),
        english.SCALES | english.SHORT_SCALES if is_english else dict(_scales(locale)),
        _names(months, "wide"),
        _names(months, "abbreviated") | ({"sept": 9} if is_english else {}),
        _names(days, "wide"),
        _names(days, "abbreviated") | ({"tues": 1, "thur": 3, "thurs": 3} if is_english else {}),
        Phrases(SYMBOLS | codes),
        Phrases([*units, *codes.items()]),
        lemma if locale.language == "ru" else None,
    )


def _names(table: Any, width: str) -> dict[str, int]:
    forms = (table[context][width] for context in ("format", "stand-alone"))
    return {name.lower().rstrip("."): number for names in forms for number, name in names.items()}


def _scales(locale: Locale) -> Iterator[tuple[str, int]]:
    """Reads words such as "Mio." and "Milliarden" out of the patterns for compact numbers."""
    for by_plural in locale.compact_decimal_formats.values():
        for patterns in by_plural.values():
            for size, pattern in patterns.items():
                word = pattern.suffix[0].strip("\xa0 .'").lower()
                if word.isalpha() and pattern.pattern.count("0") == 1:
                    yield word, int(size)


@cache
def _currencies_in_use() -> list[str]:
    territories = (code for code in map(str, Locale("en").territories) if code.isalpha())
    codes = {code for territory in territories for code in get_territory_currencies(territory)}
    return sorted(codes - _CODES_THAT_ARE_WORDS)


def _currency(code: str) -> Unit:
    """Returns a currency's unit: CAD has the dimension "dollar" and the variety "CAD"."""
    return Unit("MONEY", Locale("en").currencies[code].split()[-1].lower(), variety=code)


def _currency_names(locale: Locale, codes: dict[str, Unit]) -> Iterator[tuple[str, Unit]]:
    """Yields each currency's full name ("canadian dollar") and, if it is familiar, its noun alone.

    The noun ("dollar") has no variety, so it matches any country's currency of that name.
    """
    for code, unit in codes.items():
        name = locale.currencies.get(code, code).lower()
        noun = name.replace("-", " ").split()[0 if name.endswith(" сша") else -1]
        for ending in "", "s":
            yield name + ending, unit
            if unit.dimension in _FAMILIAR_CURRENCIES:
                yield noun + ending, unit._replace(variety="")
