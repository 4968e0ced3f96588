"""Replaces LaTeX commands one at a time, so that arguments and "%" comments are kept."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

from factsum_jax.entities.reading.edits import Edit, replacing

# Dollar signs enclose maths only if it has a command or a power, or is a lone number.
_DOLLARS = re.compile(
    r"(?<![\\\w$])(\$\$?)(?:[\d.,]+|(?=[^$\n]{0,200}?(?:\\[a-zA-Z,%]|\^))[^$\n]{1,400}?)"
    r"(?<![\s\\(])(\1)(?![\d$])"
)
_IS_LATEX = re.compile(r"\\[a-zA-Z]{2}|\\[(\[,]|\^\{|\{,\}|\\['\"`^~][{a-z]")
_PART = re.compile(
    r"""(?P<unseen>\\(?:cite[a-z]*|ref|eqref|label|begin|end|href|textcolor)\{[^{}\s]{0,200}\}(?:\{[lcr|]+\})?)
    |(?P<accent>(?<=[\w{])\\['"`^~](?:\{[a-zA-Z]\}|[a-zA-Z])|\\['"`^~cv]\{[a-zA-Z]\})
    |(?P<space>\\[,;:\ ]|(?<=[^\W\d])\}\{|(?<=\w)~)|(?P<degree>\^\{?\\circ\b)
    |(?P<over>(?<=\d)\}\{(?=\d))|(?P<cell>\ &\ (?=[^\n]{0,500}\\\\))
    |\\(?P<command>[a-zA-Z]+)(?:(?<=\\mu)(?:\ |\\,))?
    |\\[()\[\]!\\]|[{}]""",
    re.X,
)
_MEANINGS = {"space": " ", "degree": "°", "over": "/", "cell": "\t"}
_SILENT = ("frac", "dfrac", "tfrac", "hline", "left", "right", "operatorname", "mbox", "bf", "rm")


def maths_delimiters(text: str) -> Iterator[Edit]:
    for found in _DOLLARS.finditer(text) if text.count("$") > 1 else ():
        yield from ((*found.span(side), "") for side in (1, 2))


def commands(text: str) -> Iterable[Edit]:
    is_latex = ("\\" in text or "{" in text) and _IS_LATEX.search(text)
    return replacing(_PART, _in_place_of, text) if is_latex else ()


def _in_place_of(part: re.Match[str]) -> str:
    if part["accent"]:
        return _converter().latex_to_text(part[0])
    return _symbol(part["command"]) if part["command"] else _MEANINGS.get(part.lastgroup or "", "")


@lru_cache(maxsize=1 << 10)
def _symbol(command: str) -> str:
    """Returns the symbol of a command, "" for a font command, or an unknown one's name."""
    if command in _SILENT:
        return ""
    if (known := _converter().latex_context.get_macro_spec(command)) is None:
        return f"\\{command}"
    symbol = known.simplify_repl  # This may also be a template, or a function of the arguments.
    return symbol if isinstance(symbol, str) and len(symbol) == 1 else ""


@cache
def _converter() -> Any:
    from pylatexenc.latex2text import LatexNodes2Text  # Imported late: few texts need it.

    return LatexNodes2Text()
