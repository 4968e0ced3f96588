"""Takes off what a chat model puts around a summary: reasoning, small talk, Markdown, markers."""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt

from factsum_jax.corpus import markers
from factsum_jax.corpus.spans import Span

_TAG = r"(?:think|thinking|thought|reasoning|analysis|scratchpad)"
_OPENING = re.compile(rf"<{_TAG}>|\[think\]|<\|channel\|>analysis<\|message\|>", re.I)
_CLOSING = re.compile(rf"</{_TAG}>|\[/think\]|<\|channel\|>final<\|message\|>", re.I)
WRAPPER = re.compile(r"</?(?:summary|answer|output)>", re.I)
_BULLET = re.compile(r"^([ \t]*)(?:[•‣▪◦●][ \t]*|–[ \t]+)", re.M)
_MARKUP = re.compile(
    r"^[ \t]*(?:[-*+]|#{1,6}|\d{1,2}[.)]|>)[ \t]+\S|^```|^\|.*\|$"
    r"|\*\*\S[^*\n]{0,200}\*\*|\]\(https?:"
    r"|(?<!\S)(\*|__?|`)\w[^*_`\n]{0,200}(?<=\S)\1(?!\w)",
    re.M,
)
# Markdown would take these for emphasis and for a list: "M*A*S*H", and "2019. That was when".
_NOT_MARKUP = re.compile(r"(?<=[^\W_])(?=\*[^\W_])|(?<=^\d{4})(?=[.)] )", re.M)

_SUMMARY = r"(?-x:summar(?:y|ies|i[sz]ed|i[sz]ation)|tl;? ?dr|overview|synopsis|recap|gist"
_SUMMARY += r"|(?:key|main|bullet) (?:points|takeaways|facts|details|highlights))"
_ASSENT = r"(?-x:sure(?: thing)?|certainly|of course|okay|ok|absolutely|alright|got it)[!,.:]"
_IN_SENTENCE = r"(?:[^:.\n]|\.(?=\w)|(?<=\.\w)\.|:(?=\d))"  # With "U.S." and "10:30".
_PREAMBLE = re.compile(
    rf"""(?:{_ASSENT}\s*)?
    (?:I(?:['’]d|['’]m|\ am|\ would|\ can)\ [^.!\n]{{0,30}}help[^.!\n]*[.!]\s*)?
    (?:(?:based\ on|according\ to)\ the\ [^,\n]{{1,40}},\ )?
    (?:here(?:['’]s|\ is|\ are)|below\ (?:is|are)|the\ following\ (?:is|are))
    \ [^:.\n]{{0,80}}?{_SUMMARY}\b{_IN_SENTENCE}{{0,160}}+(?:[:.]|$)\s*
    |(?:{_ASSENT}\s*)?th(?:e|is)\ \w+\ (?:can|may)\ be\ summari[sz]ed\ as\ follows[:.]\s*
    |{_ASSENT}(?:\s*$|\s*here\b[^:.\n]{{0,80}}:\s*)""",
    re.I | re.X | re.M,
)
_LABEL = re.compile(
    rf"(?:(?:an?|the|article|news|brief|short|concise|executive|final|one-sentence) ){{0,3}}"
    rf"{_SUMMARY}(?: of (?:the|this) \w+)?(?: ?\([^)\n]{{0,40}}\))?[ \t]*(?::\s*|\r?$)",
    re.I | re.M,
)
_FAREWELL = re.compile(
    r"(?:^|(?<=[.!?])\s)(?:let me know if you|(?:I )?hope (?:this|that) (?:\w+ )?helps"
    r"|would you like (?:me to|an?|more)\b|feel free to (?:ask|let me))[^\n\"”]{0,200}\s*\Z",
    re.I | re.M,
)
_LONGEST_FAREWELL = 1000  # Characters.
_UNSTOPPED = re.compile(r"""[^\W_]['"’”)%]*\Z""")
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("code")


def looks_like_chat(text: str) -> bool:
    text = text.strip()
    inside = (_OPENING, _CLOSING, WRAPPER, _BULLET, _MARKUP, _FAREWELL, markers.MARKER)
    return any(p.search(text) for p in inside) or any(p.match(text) for p in (_PREAMBLE, _LABEL))


class Prose(NamedTuple):
    """Holds a summary as cleaned."""

    lined: str  # It has a line end between blocks, and wherever a block had one.
    blocks: list[str]  # These are all that the Markdown held, with any preamble and farewell.
    kept: list[tuple[int, int, int]]  # Each part of `lined` is from a block, a start and an end.

    @property
    def text(self) -> str:
        """Returns it as one paragraph, with the same offsets."""
        return self.lined.replace("\n", " ")


def prose(text: str) -> Prose:
    """Makes a summary one plain paragraph, in which each item or heading is a sentence."""
    text = WRAPPER.sub("", "\n".join(text[start:end] for start, end in outside_reasoning(text)))
    text = _NOT_MARKUP.sub(r"\\", _BULLET.sub(r"\1- ", markers.removed(text, "\n\n")))
    blocks, kept = [], []
    for block, may_have_label in _blocks(text):
        first, _, rest = block.partition("\n")
        # No blank line follows such a label.
        is_label = may_have_label and (_LABEL.fullmatch(first) or _PREAMBLE.fullmatch(first))
        blocks.append(_tidied(block))
        start = len(blocks[-1]) - len(_tidied(rest)) if is_label else 0
        if start < len(blocks[-1]):
            kept.append((len(blocks) - 1, start, len(blocks[-1])))
    kept = _without_small_talk([block.replace("\n", " ") for block in blocks], kept)
    lines = [blocks[at][start:end] for at, start, end in kept]
    if len(lines) > 1:  # Or the name that ends one item would run into the next item's.
        lines = [f"{line}." if _UNSTOPPED.search(line[-8:]) else line for line in lines]
    return Prose("\n".join(lines), blocks, kept)


def _tidied(block: str) -> str:
    return "\n".join(filter(None, (" ".join(line.split()) for line in block.split("\n"))))


def _without_small_talk(
    blocks: list[str], parts: list[tuple[int, int, int]]
) -> list[tuple[int, int, int]]:
    """Takes any preamble off the first parts, any farewell off the last, and drops mere labels."""
    kept = deque(parts)
    while kept:
        block, start, end = kept[0]
        first = blocks[block][start:end]
        if not (found := _PREAMBLE.match(first) or _LABEL.match(first)):
            break
        kept.popleft()
        if start + found.end() < end:
            kept.appendleft((block, start + found.end(), end))
    while kept:
        block, start, end = kept[-1]
        tail = max(start, end - _LONGEST_FAREWELL)
        if not (found := _FAREWELL.search(blocks[block][tail:end])):
            break
        kept.pop()
        if tail + found.start() > start:
            kept.append((block, start, tail + found.start()))
    return [(at, a, b) for at, a, b in kept if not _LABEL.fullmatch(blocks[at][a:b])]


def is_cut_by_a_tag(text: str) -> bool:
    """Says whether a tag that opens reasoning is never closed, so that cleaning drops the rest."""
    return list(outside_reasoning(text))[-1][1] < len(text)


def outside_reasoning(text: str) -> Iterator[Span]:
    """Yields the spans that are not a model's reasoning, even if one of its tags is missing.

    A template may have swallowed the opening tag, and a length limit the closing one.
    """
    start = 0
    for closing in _CLOSING.finditer(text):
        if opening := _OPENING.search(text, start, closing.start()):
            yield start, opening.start()
        start = closing.end()
    opening = _OPENING.search(text, start)
    yield start, opening.start() if opening else len(text)


def _blocks(markdown: str, fenced: bool = False) -> Iterator[tuple[str, bool]]:
    """Yields the text of each paragraph, heading, item and cell, and whether it is not code."""
    for token in _MARKDOWN.parse(markdown):
        if token.type == "fence":  # A whole answer is often put in one.
            yield from [(token.content, False)] if fenced else _blocks(token.content, fenced=True)
        elif token.type == "inline":
            pieces = token.children or ()
            yield "".join("\n" if p.type.endswith("break") else p.content for p in pieces), True
