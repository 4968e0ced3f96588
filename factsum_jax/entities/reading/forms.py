"""Prepares a summary for checking, for `check`, `score` and the filter alike."""

from typing import NamedTuple

from factsum_jax.entities.reading import chat
from factsum_jax.entities.reading.edits import PlainText
from factsum_jax.entities.reading.reader import read_text


class SummaryForms(NamedTuple):
    """Holds a summary in each form that checking needs."""

    checked: str  # Verdicts' offsets refer to this.
    reading: PlainText  # `strict` works on this.
    body: str  # For ROUGE: without a lead-in or a farewell.
    answer: chat.Answer | None = None  # Set if it was cleaned as a chat model's answer.
    looks_like_chat: bool = False
    is_unfinished: bool = False  # Whether it is all reasoning, which a length limit cut off.

    @classmethod
    def of(cls, summary: str, clean: bool = True) -> "SummaryForms":
        """Cleans only what looks like a chat model's answer, so plain text is scored as it is."""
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
