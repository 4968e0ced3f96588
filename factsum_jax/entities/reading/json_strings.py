"""Rewrites JSON, or a printed Python dictionary, as lines of "key: value".

It scans tokens, so it also handles JSON that is truncated or embedded in other text.
"""

import json
import re
from collections.abc import Iterator

from factsum_jax.entities.reading.edits import BREAK, Edit, replacing

OPENING = re.compile(
    r"""(?:\[\s{0,80})?\{\s*+(["'])[^"'\n]{0,200}\1\s*:|\[\s*+"(?=[^"]*+"\s*[],])"""
)
_TOKEN = re.compile(r"""(?<!\w)(["'])((?:(?!\1)[^\\]|\\.?)*+)(\1|\Z)|[][{},\s]++|:(?!\s)""", re.S)
_UNICODE = r"u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|u[0-9a-fA-F]{4}"
_ESCAPE = re.compile(rf"""\\(?:{_UNICODE}|["'\\/nrt])""")
# Outside a string, skip escapes that a lower-case letter follows: "\nu" is LaTeX, "C:\temp" a path.
_STRAY_ESCAPE = re.compile(rf"\\(?:{_UNICODE}|[nrt](?![a-z]))")
# These split a JSON key such as "netIncome" into the words "net income".
_CAMEL_CASE, _CAPITAL = re.compile(r"[a-z]{2,}(?:[A-Z][a-z]+)+"), re.compile("[A-Z]")


def json_strings(text: str) -> Iterator[Edit]:
    if not any(mark in text for mark in "{[\\"):
        return
    done = 0
    while opening := OPENING.search(text, done):
        yield from replacing(_STRAY_ESCAPE, _unescaped, text, done, opening.start())
        depth = 0
        for token in _TOKEN.finditer(text, opening.start()):
            done = token.end()
            if token[1]:
                yield *token.span(1), ""
                if _CAMEL_CASE.fullmatch(token[2]) and text.startswith(":", done):
                    yield from replacing(
                        _CAPITAL, lambda c: f" {c[0].lower()}", text, *token.span(2)
                    )
                yield from escapes(text, *token.span(2))
                yield *token.span(3), ""
            elif token[0] == ":":
                yield *token.span(), ": "
            elif token[0].strip():
                yield *token.span(), BREAK
                depth += sum(map(token[0].count, "[{")) - sum(map(token[0].count, "]}"))
                if depth <= 0:
                    break
    yield from replacing(_STRAY_ESCAPE, _unescaped, text, done)


def escapes(text: str, *within: int) -> Iterator[Edit]:
    return replacing(_ESCAPE, _unescaped, text, *within)


def _unescaped(escape: re.Match[str]) -> str:
    character = "'" if escape[0] == r"\'" else json.loads(f'"{escape[0]}"')
    return character.encode(errors="replace").decode()  # A lone surrogate becomes "?".
