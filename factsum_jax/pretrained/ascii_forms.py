"""Spells a character in ASCII, in such a way that no figure changes its value."""

import unicodedata
from functools import cache

# A transliteration would leave these as they are, or change a value: "μg" is not "mg".
_FIXED = {"<": " less than ", "~": " about ", "^": "**", "{": "(", "}": ")", "\\": "/", "`": "'"}
_FIXED |= {"μ": "u", "−": "-", "⁻": "-", "×": "x", "‰": " per mille ", "⁄": "/"}
# Unicode normalisation makes plain digits of these forms. A joiner keeps "10²" from being "102".
_JOINERS = {"<fraction>": " ", "<super>": "**", "<sub>": "_", "<circle>": " "}


def joiner_for(character: str) -> str:
    """Returns what must go between a digit and this character: "**" for "²", and "" for most."""
    return _JOINERS.get(unicodedata.decomposition(character).partition(" ")[0], "")


@cache
def ascii_form(character: str) -> str:
    """Returns "n" for "ñ". A currency or maths symbol becomes its name: " euro " for "€"."""
    from anyascii import anyascii  # A bare accelerator image lacks it.

    if character in _FIXED:
        return _FIXED[character]
    if unicodedata.category(character) in ("Sc", "Sm") and not joiner_for(character):
        name = unicodedata.name(character, "").lower().removesuffix(" sign")
        return f" {name.replace('-', ' ')} "
    return "".join(_FIXED.get(c, c) for c in anyascii(character))
