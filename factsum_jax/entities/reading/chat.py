"""Cleans a chat model's answer: removes its reasoning and markup, and finds its body."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from factsum_jax.corpus import markers
from factsum_jax.corpus.sentence_ends import TITLES
from factsum_jax.corpus.spans import Span
from factsum_jax.entities.reading import html
from factsum_jax.entities.reading.edits import BREAK, Edit, PlainText
from factsum_jax.entities.reading.reader import STEPS

_TAG = f"({html.REASONING})"
_OPENING = re.compile(rf"<{_TAG}>|\[think\]|<\|channel\|>analysis<\|message\|>", re.I)
_CLOSING = re.compile(rf"</{_TAG}>|\[/think\]|<\|channel\|>final<\|message\|>", re.I)
_MARKUP = re.compile(
    r"^[ \t]*(?:[-*+–]|#{1,6}|\d{1,2}[.)]|>)[ \t]+\S|^[ \t]*[•‣▪◦●]|^```|^\|.*\|$"
    r"|\*\*\S[^*\n]{0,200}\*\*|\]\(https?:"
    r"|(?<!\S)(\*|__?|`)\w[^*_`\n]{0,200}(?<=\S)\1(?!\w)",
    re.M,
)
_JSON = re.compile(r"""(?:```(?:json)?\s*)?(?:\[\s*)?\{\s*["']\w""")
REASONING_KEY = re.compile(
    "reasoning(?:_content)?|thinking|thoughts?|chain_of_thought|scratchpad", re.I
)
WRAPPED = re.compile(
    r"```\w*\n(?P<fenced>(?:(?!```).)*)```|<(summary|answer|output)>(?P<tagged>(?:(?!</\2>).)*)</\2>",
    re.I | re.S,
)
_REASONING_FIELD = re.compile(
    rf"""[{{,]\s*(["'])(?:{REASONING_KEY.pattern})\1"""
    r"""\s*:\s*(["'])(?P<text>(?:(?!\2)[^\\]|\\.)++)\2""",
    re.I,
)
_WHITE_SPACE = re.compile(r"\s{2,}|[^\S \n]|\A\s|\s\Z")
_UNSTOPPED = re.compile(r"""[^\W_]['"’”)%]*\Z""")

_SUMMARY = r"(?-x:summar(?:y|ies|i[sz]ed|i[sz]ation)|tl;? ?dr|overview|synopsis|recap|gist"
_SUMMARY += r"|(?:key|main|bullet) (?:points|takeaways|facts|details|highlights))"
_ASSENT = r"(?-x:sure(?: thing)?|certainly|of course|okay|ok|absolutely|alright|got it)[!,.:]"
_TITLE = rf"\b(?-i:{TITLES}|v|[A-Z])\."
# One piece of a sentence. The dots and colons of "Dr.", "U.S." and "10:30" do not end it.
_IN_SENTENCE = rf"(?>{_TITLE}|[^:.\n]|\.(?=[\w'’,:]|[ ](?-i:[a-z(]))|(?<=\.\w)\.|:(?=\d))"
_DASH = r"(?:[ ]?—|[ ][–-]{1,2}[ ])"
# A lead-in ends at its colon, a dash or a full stop.
_REST = rf"""(?:(?:\ of\ th(?:e|is)\ (?-i:[a-z]+))?{_DASH}|{_IN_SENTENCE}{{0,160}}+:
    |{_IN_SENTENCE}{{0,160}}?{_DASH}|{_IN_SENTENCE}{{0,160}}+(?:\.|$))"""
_PLEASANTRY = r"""(?:I(?:['’](?:d|m|ll)|\ am|\ would|\ can|\ will)\ [^.!\n]{0,30}
    (?:help|summari[sz])|thank(?:s|\ you)\ for\ |happy\ to\ help)[^.!\n]{0,80}[.!]"""
_BASED_ON = r"(?-x:based (?:\w+ly |only )?on the )"
_SOURCE = "(?:passage|article|text|document|transcript|information|context)"
_LEAD_IN = re.compile(
    rf"""(?:{_ASSENT}\s*)?
    (?:{_PLEASANTRY}\s*){{0,2}}
    (?:(?:{_BASED_ON}|according\ to\ the\ )[^,:\n]{{1,40}},\ )?
    (?:here(?:['’]s|\ is|\ are)|below\ (?:is|are)|the\ following\ (?:is|are))
    \ [^:.\n]{{0,80}}?{_SUMMARY}\b{_REST}\s*
    |(?:{_ASSENT}\s*)?th(?:e|is)\ \w+\ (?:can|may)\ be\ summari[sz]ed\ as\ follows[:.]\s*
    |{_BASED_ON}(?:\w+\ )?{_SOURCE}(?:\ provided)?
    (?:,\ (?:the|here)\ {_IN_SENTENCE}{{1,120}}+)?:\s*
    |{_BASED_ON}(?:(?:provided|given)\ \w+|\w+\ provided|passage|article),[ ]
    |{_ASSENT}(?:\s*$|\s*here\b[^:.\n]{{0,80}}:\s*)""",
    re.I | re.X | re.M,
)
_LABEL = re.compile(
    rf"(?:(?:an?|the|article|news|brief|short|concise|core|executive|final|one-sentence) ){{0,3}}"
    rf"{_SUMMARY}(?: of (?:the|this) \w+)?(?: ?\([^)\n]{{0,40}}\))?[ \t]*(?::\s*|\.?$\s*)",
    re.I | re.M,
)
# A farewell must offer more text, so "Let me know if you get a fever" is not one.
_OF_MORE = r"""(?=[^\n.!?]{0,200}\b(?:any(?:thing)?\ (?:else|more|further|other)|questions?|details?
    |(?:need|want|like)\ (?:any(?:thing)?|more|further|additional|another|something|it|this|me\ to)
    |summar\w+|clarif\w+|expand\w*|elaborat\w+|shorter|longer|version|breakdown|format)\b)"""
_FAREWELL = re.compile(
    rf"""(?:^|(?<=[.!?])\s)
    (?:{_OF_MORE}(?:please\ )?(?:let\ me\ know\ if|would\ you\ like|feel\ free\ to\ let\ me)
    |(?:I\ )?hope\ (?:this|that)\ (?:\w+\ )?(?:helps|(?:is|was)\ (?:help|use)ful)
    |feel\ free\ to\ ask)[^\n"”.!?]{{0,200}}[.!?]*\Z""",
    re.I | re.M | re.X,
)
_REFUSAL = re.compile(
    r"(?:(?:I['’]m |I am )?sorry|I apologi[sz]e|unfortunately)?[,. ]*(?:but )?"
    r"I(?: can['’]t| cannot|(?:['’]m| am) (?:unable|not able) to) "
    r"(?:summari[sz]e|(?:provide|write|give) (?:you )?a summary"
    r"|(?:help|assist) with (?:this|that))",
    re.I,
)
_AFTER_ALL = re.compile(r"\n|\b(?:but|however)\b", re.I)
_LONGEST_FAREWELL = 300  # Characters.


class Answer(NamedTuple):
    """Holds an answer's plain text, with each block on one line that ends in a full stop."""

    reading: PlainText
    reasoning: list[Span]  # The removed reasoning, as offsets in the original.

    @property
    def paragraph(self) -> str:
        """Returns the reading on one line, with the same offsets."""
        return self.reading.text.replace("\n", " ").replace("\t", " ")

    @property
    def body(self) -> str:
        """Returns the reading without any lead-in, label ("Summary:") or farewell."""
        lines = self.reading.text[slice(*self.body_span)].replace("\t", "\n").split("\n")
        return "\n".join(line for line in lines if not _LABEL.fullmatch(line))

    @property
    def body_span(self) -> Span:
        text, start = self.reading.text.replace("\t", "\n"), 0
        while found := _LEAD_IN.match(text, start) or _LABEL.match(text, start):
            start = found.end()
        end = len(text)
        while found := _FAREWELL.search(text, max(end - _LONGEST_FAREWELL, start), end):
            end = found.start() - (text[found.start() - 1 : found.start()] == "\n")
        return start, end


def read_answer(text: str) -> Answer:
    reasoning = list(reasoning_blocks(text))
    if not reasoning and _JSON.match(text.lstrip()):
        reasoning = [found.span("text") for found in _REASONING_FIELD.finditer(text)]
    shown = PlainText(text).edited(lambda _: ((*span, BREAK) for span in reasoning))
    return Answer(shown.edited(*STEPS, _stopped_blocks), reasoning)


def looks_like_chat(text: str) -> bool:
    text = text.strip()
    tags = (_OPENING, _CLOSING, html.TAG, markers.MARKER) * any(mark in text for mark in "<[_")
    return (
        any(pattern.search(text) for pattern in (*tags, _MARKUP))
        or any(pattern.match(text) for pattern in (_LEAD_IN, _LABEL, _JSON))
        or _FAREWELL.search(text, max(len(text) - _LONGEST_FAREWELL, 0)) is not None
    )


def is_label(text: str) -> bool:
    """Says whether a text only announces a summary, as "Summary" and "Key points" do."""
    return _LABEL.fullmatch(text.replace("_", " ")) is not None


def is_farewell(sentence: str) -> bool:
    return _FAREWELL.match(sentence) is not None


def is_refusal(text: str) -> bool:
    """Says whether an answer declines to summarise, and does not go on to do so after all."""
    found = _REFUSAL.match(text := text.strip())
    return found is not None and not _AFTER_ALL.search(text, found.end())


def is_unfinished_reasoning(text: str) -> bool:
    """Says whether an answer starts with a reasoning tag that is never closed."""
    return bool(_OPENING.match(text.lstrip())) and not _CLOSING.search(text)


def reasoning_blocks(text: str) -> Iterator[Span]:
    """Yields closed blocks such as `<think>`. The first may lack its opening tag."""
    start = 0
    for closing in _CLOSING.finditer(text):
        if opening := _OPENING.search(text, start, closing.start()):
            yield opening.start(), closing.end()
        elif start == 0 and (closing[1] or "think").lower() == "think":
            yield 0, closing.end()
        start = closing.end()


def _stopped_blocks(text: str) -> Iterator[Edit]:
    """Tidies white space, and ends each block with a full stop, so that no name spans two."""
    done, has_blocks = len(text.rstrip()), False
    for gap in _WHITE_SPACE.finditer(text, 0, done):
        start, end = gap.span()
        lines, tabs = gap[0].count("\n"), gap[0].rpartition("\n")[2].count("\t")
        is_a_block = start > 0 and (lines > 1 or "\t" in gap[0])
        new = "\n" * (lines > 0 < start) + "\t" * tabs or " " * (start > 0)
        yield start, end, _stop(text, start) * is_a_block + new
        has_blocks |= is_a_block
    yield done, len(text), _stop(text, done) * has_blocks


def _stop(text: str, at: int) -> str:
    return "." if _UNSTOPPED.search(text, max(at - 8, 0), at) else ""
