"""Gives a SentencePiece vocabulary the characters that it would lose, by editing `tokenizer.json`.

A character is lost if it has no piece, as "ñ" often has none, or if the normaliser changes it, as
it makes "10²" into "102" and a line end into a space. So each gets a piece, and is swapped for a
placeholder while the published normaliser runs. All other text keeps its published tokens.

A word that follows added white space still gets its "▁", so that it has the tokens that the model
knows it by. The decoder takes that space out again.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

Parts = dict[str, Any]  # The content of a `tokenizer.json`.

# `tokenizer.json` has no place for metadata, so we keep ours in `Replace` steps that never match.
# There are three, and each stores a string as its replacement text. The two before the published
# normaliser store `Characters.added` and `Characters.rare`. The one after it stores the characters
# that are swapped for placeholders.
_BORDER = {"Regex": r"\A(?!)"}
_PLACEHOLDERS = 0x40000  # Unicode assigns nothing in the ten planes that start here.


class Characters(NamedTuple):
    added: str = ""  # They are in the order of their ids. A space stands for runs of spaces.
    rare: str = ""  # Too few training targets have these for a model to learn to write them.


def added_characters(parts: Parts) -> Characters:
    """Returns the characters that `with_characters` has added to a tokenizer."""
    borders = [step for step in _steps(parts["normalizer"]) if step.get("pattern") == _BORDER]
    return Characters(*(step["content"] for step in borders[:2]))


def with_characters(
    parts: Parts, characters: Characters, is_changed: Callable[[str], bool]
) -> Parts:
    """Returns `parts` with these characters added. New pieces get the next free ids, in order.

    `is_changed` says whether the tokenizer's normaliser changes a character.
    """
    steps, earlier = _steps(parts["normalizer"]), added_characters(parts).added
    new = "".join(c for c in characters.added if c not in earlier)
    hidden = [c for c in new if c.isspace() or is_changed(c)]
    if borders := [at for at, step in enumerate(steps) if step.get("pattern") == _BORDER]:
        hidden = [*steps[borders[2]]["content"], *hidden]
        steps = steps[borders[1] + 1 : borders[2]]
    before, after = _hiding(hidden)
    lists = earlier + new, characters.rare, "".join(hidden)
    *opening, closing = (_replace(_BORDER["Regex"], listed) for listed in lists)
    steps = [*before, *opening, *steps, closing, *after]

    vocab = parts["model"]["vocab"]
    # Tokens that someone added before have ids past the model's pieces, and must keep them.
    later = sorted((t["id"], t["content"]) for t in parts["added_tokens"] if t["id"] >= len(vocab))
    known, rarest = {piece for piece, _ in vocab}, min(score for _, score in vocab)
    pieces = [*(token for _, token in later), *(c for c in new if c != " " and c not in known)]
    model = parts["model"] | {"vocab": [*vocab, *([piece, rarest] for piece in pieces)]}
    return parts | {"model": model, "normalizer": {"type": "Sequence", "normalizers": steps}}


def space_after(characters: str) -> str | None:
    """Returns a pattern for the space that the normaliser puts after added white space, if any."""
    blanks = "".join(c for c in characters if c.isspace() and c != " ")
    return f"(?<={_any_of(blanks)}) " if blanks else None


def _hiding(characters: list[str]) -> tuple[list[Parts], list[Parts]]:
    """Returns the steps that put placeholders in, and those that take them out again."""
    hidden = {c: chr(_PLACEHOLDERS + at) for at, c in enumerate(characters)}
    space, blanks = hidden.pop(" ", None), "".join(filter(str.isspace, hidden))
    strip = {"type": "Strip", "strip_left": True, "strip_right": True}
    before, after = [strip, _replace(r"\r\n?", "\n")], [_replace(r"\s+", " "), strip]
    if space:
        before.append(_replace(r"(?<=\s) | (?=\s)", space))
    before += (_replace(_any_of(c), placeholder) for c, placeholder in hidden.items())
    if marks := "".join(map(hidden.__getitem__, blanks)) + (space or ""):
        after.append(_replace(f" (?={_any_of(marks)})|(?<={_any_of(marks)}) ", ""))
    after += (_replace(placeholder, c + " " * c.isspace()) for c, placeholder in hidden.items())
    if blanks:
        after.append(_replace(f"{space_after(blanks)}(?={_any_of(blanks)})", ""))
    return before, after + ([_replace(space, " ")] if space else [])


def _any_of(characters: str) -> str:
    return "[" + "".join(rf"\x{{{ord(c):x}}}" for c in characters) + "]"


def _replace(pattern: str, content: str) -> Parts:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _steps(normaliser: Parts | None) -> list[Parts]:
    if normaliser is None or normaliser["type"] != "Sequence":
        return [normaliser] if normaliser else []
    return [step for inner in normaliser["normalizers"] for step in _steps(inner)]
