"""Takes off what a chat model puts around a summary: reasoning, small talk and Markdown."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

_TAG = r"(?:think|thinking|thought|reasoning|analysis|scratchpad)"
_OPENING = re.compile(rf"<{_TAG}>|\[think\]", re.I)
_CLOSING = re.compile(rf"</{_TAG}>|\[/think\]", re.I)
_WRAPPER = re.compile(r"</?(?:summary|answer|output)>", re.I)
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
_UNSTOPPED = re.compile(r"""[^\W_]['"’”)%]*\Z""")
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("code")


def looks_like_chat(text: str) -> bool:
    text = text.strip()
    inside = (_OPENING, _CLOSING, _WRAPPER, _BULLET, _MARKUP, _FAREWELL)
    return any(p.search(text) for p in inside) or any(p.match(text) for p in (_PREAMBLE, _LABEL))


def clean(text: str) -> str:
    """Returns the summary as one plain paragraph, in which each item or heading is a sentence."""
    text = _WRAPPER.sub("", _without_reasoning(text))
    text = _NOT_MARKUP.sub(r"\\", _BULLET.sub(r"\1- ", text))
    blocks = [" ".join(block.split()) for block in _blocks(text)]
    while blocks and (found := _PREAMBLE.match(blocks[0]) or _LABEL.match(blocks[0])):
        blocks[:1] = filter(None, [blocks[0][found.end() :]])
    while blocks and (found := _FAREWELL.search(blocks[-1])):
        blocks[-1:] = filter(None, [blocks[-1][: found.start()]])
    blocks = [block for block in blocks if block and not _LABEL.fullmatch(block)]
    if len(blocks) > 1:  # Or the name that ends one item would run into the next item's.
        blocks = [f"{block}." if _UNSTOPPED.search(block[-8:]) else block for block in blocks]
    return " ".join(blocks)


def _without_reasoning(text: str) -> str:
    """Removes a model's reasoning, even if one of its tags is missing.

    A template may have swallowed the opening tag, and a length limit the closing one.
    """
    *closed, rest = _CLOSING.split(text)
    before = [piece[: found.start()] for piece in closed if (found := _OPENING.search(piece))]
    return "\n".join([*before, _OPENING.split(rest, 1)[0]])


def _blocks(markdown: str, fenced: bool = False) -> Iterator[str]:
    for token in _MARKDOWN.parse(markdown):
        if token.type == "fence":  # A whole answer is often put in one.
            yield from [token.content] if fenced else _blocks(token.content, fenced=True)
        elif token.type == "inline":
            pieces = token.children or ()
            text = "".join("\n" if p.type.endswith("break") else p.content for p in pieces)
            first, _, rest = text.partition("\n")
            if _LABEL.fullmatch(first) or _PREAMBLE.fullmatch(first):  # No blank line follows.
                text = rest
            if text.strip():
                yield text
