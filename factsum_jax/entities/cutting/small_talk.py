"""Strips a chat model's answer down to its summary, for training, and keeps the layout."""

import re
from textwrap import dedent

from factsum_jax.corpus import markers
from factsum_jax.entities.cutting.json_values import Value, string_of, values_in, without_members
from factsum_jax.entities.cutting.outline import PREFIX
from factsum_jax.entities.cutting.places import placed
from factsum_jax.entities.cutting.prose import removal
from factsum_jax.entities.reading import chat
from factsum_jax.entities.reading.edits import PlainText

_OUTER_RULE = re.compile(r"\A\s*([-*_])\1{2,}[ \t]*\r?\n|\n([-*_])\2{2,}\s*\Z")


def without_small_talk(text: str) -> str:
    """Removes reasoning, a lead-in, a closing offer, a decoder's markers and any wrapper.

    Returns "" for a refusal, or if nothing is left.
    """
    if chat.is_refusal(text):
        return ""
    if not chat.looks_like_chat(text):
        return text
    if chat.is_unfinished_reasoning(text):
        return ""
    left = text
    for _ in range(3):  # Wrappers nest: a lead-in, then a code fence, then JSON.
        before, left = left, _unwrapped(_body(left)).strip()
        if left == before.strip() or not chat.looks_like_chat(left):
            break
    return text if left == text.strip() else left


def _body(text: str) -> str:
    blocks = [(*span, "\n") for span in chat.reasoning_blocks(text)]
    text = markers.removed(PlainText(text).edited(lambda _: blocks).text.strip())
    if value := next(values_in(text), None):  # Leave JSON intact: its keys look like labels.
        around = chat.read_answer(f"{text[: value.start]}\n\n{text[value.end :]}")
        return text if around.body.strip() else text[value.start : value.end]
    answer = chat.read_answer(text)
    (start, end), size = answer.body_span, len(answer.reading.text)
    if start >= end:
        return ""
    parts = placed(text, answer.reading, [(0, start), (start, end), (end, size)])
    prefix = PREFIX.match(text)
    has_lead_in = start and not (prefix and prefix["marker"])  # Keep a list item's label.
    spans = [parts[0]] * bool(has_lead_in) + [parts[-1]] * bool(answer.reading.text[end:].strip())
    left = PlainText(text).edited(lambda _: (removal(text, *span) for span in spans)).text
    left = dedent(_OUTER_RULE.sub("", left)) if spans else left
    opened_a_sentence = answer.reading.text[:start].endswith(", ")
    is_lower = opened_a_sentence and left.partition(" ")[0].islower()
    return left[0].upper() + left[1:] if is_lower else left


def _unwrapped(text: str) -> str:
    """Removes an outer code fence or tag, and JSON's reasoning. {"summary": "A"} becomes "A"."""
    if wrapped := chat.WRAPPED.fullmatch(text := text.strip()):
        text = (wrapped["fenced"] or wrapped["tagged"] or "").strip()
    value = next(values_in(text), None)
    if value is None or not value.members or (value.start, value.end) != (0, len(text)):
        return text

    def key_of(member: Value) -> str:
        return text[slice(*member.key)].strip("\"'") if member.key else ""

    def is_reasoning(member: Value) -> bool:
        return chat.REASONING_KEY.fullmatch(key_of(member)) is not None

    if not (kept := [member for member in value.members if not is_reasoning(member)]):
        return ""
    if len(kept) == 1 and chat.is_label(key_of(kept[0])) and (string := string_of(text, kept[0])):
        return string.text
    return PlainText(text).edited(lambda _: without_members(value.members or [], is_reasoning)).text
