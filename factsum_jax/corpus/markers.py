"""Finds the special tokens that a decoder leaves in its text, such as `<n>` and `</s>`.

A recogniser reads "Brazil.<n>It" as one word, so such a marker hides the names beside it.
"""

import re

# Summarisers, and the corpora that were made for them, end a sentence with one of these.
_SENTENCE_END = r"<n>|<q>|</?t>|</?[sS]>|<br ?/?>|\[X_SEP\]|\[SEP\]|\[unused2\]"
_SPECIAL_TOKEN = (
    r"(?:<\|im_start\|>|<start_of_turn>|<\|start_header_id\|>)(?:assistant|model)\b"
    r"|<(?:pad|unk|eos|bos|sep|cls|mask(?:_\d)?|extra_id_\d{1,3}|(?:start|end)_of_turn)>"
    r"|<[|｜][\w▁]{1,40}[|｜]>|\[(?:PAD|UNK|CLS|MASK|unused\d{1,3})\]"
    r"|(?:^|(?<=>))[a-z]{2}_[A-Z]{2}\b"  # A language code, such as en_XX.
)
MARKER = re.compile(f"{_SENTENCE_END}|{_SPECIAL_TOKEN}")
_ENDS_SENTENCE = re.compile(_SENTENCE_END)
RUN = re.compile(rf"(?:(?:{MARKER.pattern})[ \t]*+)++")


def removed(text: str, line_end: str = "\n") -> str:
    """Takes the markers out of a text. One that ends a sentence becomes a line end."""
    return RUN.sub(lambda run: gap(run, line_end), text)


def gap(run: re.Match[str], line_end: str) -> str:
    """Returns what takes the place of a `RUN` of markers."""
    if run.start() == 0 or run.end() == len(run.string):
        return ""
    return line_end if _ENDS_SENTENCE.search(run[0]) else " "
