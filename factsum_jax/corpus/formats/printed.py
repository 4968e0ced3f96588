"""Reads a list or an object that JSON, Python or NumPy printed into a cell of text."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

_ESCAPE = r"""\\[\\'"abfnrtvxuUN0-7]"""
_STRING = rf"""'(?:[^'\\\n]++|{_ESCAPE})*+'|"(?:[^"\\\n]++|{_ESCAPE})*+\""""
_WELL_QUOTED = re.compile(rf"""(?:{_STRING}|[^'"]++)*+""")
_TOKEN = re.compile(
    r"(?P<call>(?:array|list|np\.\w++)\()|(?P<type>,\s*+dtype=[^()]{1,20}(?=\)))"
    rf"""|(?P<value>{_STRING}|[\]}})]|-?\w[\w.+-]*+)(?P<gap>\s++(?=[-\w'"\[{{]))?"""
)
_OPENING = re.compile(r"""\s*+(?:[\[{]\s*+)++['"]""")
DEEPEST = 100


def parsed(value: Any) -> Any:
    """Parses a text such as "['a', 'b']" into a list or dict. Returns any other value as it is."""
    if not isinstance(value, str) or (text := value.strip())[:1] + text[-1:] not in ("[]", "{}"):
        return value
    for read in _from_json, _from_python:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(found := read(text), list | dict) and not is_too_deep(found):
                return found
    return value


def looks_printed(text: str) -> bool:
    """Says whether a text starts like a printed list or dict, as with [' or {"."""
    return _OPENING.match(text) is not None


def is_too_deep(value: Any) -> bool:
    """Says whether copying or printing a value could meet Python's recursion limit."""
    level = [value]
    for _ in range(DEEPEST):
        inside = (item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [v for values in inside for v in values if isinstance(v, dict | list)]):
            return False
    return True


def _from_json(text: str) -> Any:
    return json.loads(text, strict=False)


def _from_python(text: str) -> Any:
    if not _WELL_QUOTED.fullmatch(text):
        raise ValueError("A quotation mark is not closed.")
    tree = _CallsAsObjects().visit(ast.parse(_TOKEN.sub(_as_python, text), mode="eval"))
    # A round trip through JSON makes tuples lists, and refuses sets, bytes and NumPy's "...".
    return json.loads(json.dumps(ast.literal_eval(tree)))


class _CallsAsObjects(ast.NodeTransformer):
    """Reads an object that printed itself as `Document(page_content='...')`. Nothing is run."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if node.args or not node.keywords:
            return node
        return ast.Dict(
            [ast.Constant(k.arg) for k in node.keywords], [k.value for k in node.keywords]
        )


def _as_python(token: re.Match[str]) -> str:
    """Rewrites NumPy's repr, such as `array(['a' 'b'], dtype=object)`, as a Python literal."""
    if not token["value"]:
        return "(" if token["call"] else ""
    return ("None" if token["value"] == "nan" else token["value"]) + "," * bool(token["gap"])
