"""Constrains the guard's retry: it keeps the start of the last summary, and rewrites the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

from factsum_jax.decoding.guard.name_constraint import NameConstraint, starts_sentence
from factsum_jax.decoding.guard.number_constraint import NumberConstraint
from factsum_jax.decoding.guard.token_letters import WORD, Mask, TokenLetters


@dataclass(frozen=True)
class Continuation:
    """Maps a beam's tokens so far to a mask of the allowed next tokens.

    It forces `preamble` and `kept`, and then applies `names` and `numbers`. If `kept` ends in
    mid-sentence, the next word may not be a name or a number, which would only be another guess.
    """

    start_length: int  # The number of start tokens before the preamble.
    preamble: Sequence[int]
    kept: Sequence[int]  # The last summary's tokens, up to where the retry begins.
    names: NameConstraint
    numbers: NumberConstraint
    letters: TokenLetters

    def __call__(self, tokens: list[int]) -> Mask:
        letters, forced = self.letters, [*self.preamble, *self.kept]
        if (written := len(tokens) - self.start_length) < 0:
            return letters.no_letters
        if written < len(forced):
            return letters.only(forced[written])
        summary = tokens[self.start_length + len(self.preamble) :]
        allowed = self.names(summary) & self.numbers(summary)
        if self.kept and written == len(forced):
            allowed &= ~letters.goes_on  # Do not extend the last kept word.
        has_new_word = WORD.search(letters.text(summary[len(self.kept) :])) is not None
        if has_new_word or starts_sentence(letters.text(summary) + " "):
            return allowed
        return allowed & ~letters.capital & ~letters.digits
