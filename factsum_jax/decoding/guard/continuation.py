"""The guard's next search starts as the last summary did, and is constrained from there on."""

from collections.abc import Sequence
from dataclasses import dataclass

from factsum_jax.decoding.guard.name_constraint import NameConstraint, starts_sentence
from factsum_jax.decoding.guard.number_constraint import NumberConstraint
from factsum_jax.decoding.guard.token_letters import WORD, Mask, TokenLetters


@dataclass(frozen=True)
class Continuation:
    """Says which tokens may come next, given all of a beam's so far.

    It forces the preamble and the kept tokens, and then applies both constraints. In mid-sentence,
    the next word may not be a name or a number: the model would just guess another in its place.
    """

    start_length: int  # So many tokens come before the preamble.
    preamble: Sequence[int]  # This is forced.
    kept: Sequence[int]  # So are these, the summary's first tokens.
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
            allowed &= ~letters.goes_on  # The last word that was kept is whole.
        has_new_word = WORD.search(letters.text(summary[len(self.kept) :])) is not None
        if has_new_word or starts_sentence(letters.text(summary) + " "):
            return allowed
        return allowed & ~letters.capital & ~letters.digits
