"""Prepares a summary for checking, for `check`, `score` and the filter alike."""

from typing import NamedTuple

from factsum_jax.entities.reading import chat
from factsum_jax.entities.reading.edits import PlainText
from factsum_jax.entities.reading.reader import read_text


class SummaryForms(NamedTuple):
    """Holds a summary in each form that checking needs. For a chat model's answer:

    summary       "<think>Hm.</think>Summary:\\n**Ann** won."
    reading.text  "Summary:\\nAnn won."
    checked       "Summary: Ann won."
    body          "Ann won."

    In `reading.text`, "Ann" has the span (9, 12). `reading.span` maps that to `checked`, here
    unchanged, and `origin.span` maps it from there to the summary, which gives (29, 32). For any
    other summary, `checked` and `body` both equal it, and only `reading` has its markup removed.
    """

    checked: str
    reading: PlainText
    body: str  # Used for ROUGE, and to decide whether the summary is empty or unrelated.
    answer: chat.Answer | None = None  # Set if it was cleaned as a chat model's answer.
    looks_like_chat: bool = False
    is_unfinished: bool = False  # Whether a reasoning tag at the start is never closed.

    @classmethod
    def of(cls, summary: str, clean: bool = True) -> "SummaryForms":
        """Builds the forms. With `clean`, text that looks like a chat model's answer is cleaned."""
        looks_like_chat = chat.looks_like_chat(summary)
        if not (clean and looks_like_chat):
            return cls(summary, read_text(summary), summary, None, looks_like_chat)
        answer, is_unfinished = chat.read_answer(summary), chat.is_unfinished_reasoning(summary)
        reading = PlainText(answer.reading.text)
        return cls(answer.paragraph, reading, answer.body, answer, True, is_unfinished)

    @property
    def origin(self) -> PlainText:
        """Maps the offsets of `checked` back to the original summary."""
        return self.answer.reading if self.answer else PlainText(self.checked)
