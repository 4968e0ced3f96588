"""A target format says what a model is trained to write, and how its output is read back.

A target is the model's opening token if it has one, a preamble, the summary and the end token.
`TargetFormat` is the plain format, whose preamble is empty. Length limits and n-gram blocking
see the summary alone, whatever the format.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.models.special_tokens import SpecialIds
from factsum_jax.records.record import Target
from factsum_jax.settings.declaration import Resolved
from factsum_jax.settings.registry import TARGET_FORMATS
from factsum_jax.settings.schema import Config, SearchConfig

if TYPE_CHECKING:  # A bare accelerator image has no tokenizers.
    from factsum_jax.pretrained.tokenizer import Tokenizer

AnyArray = Any  # A JAX array. The alias avoids importing JAX.


class Draft(NamedTuple):
    """Holds one finished beam, decoded to text."""

    text: str = ""
    entities: Sequence[str] = ()  # The names that the preamble lists.
    hit_length_limit: bool = False
    list_was_cut: bool = False  # If True, the last name may be incomplete.
    preamble: Sequence[int] = ()  # The preamble's tokens, with any separator.


class TokenRule(NamedTuple):
    """Bars a token, or forces it, on the beams for which `when` is true."""

    token: int
    when: AnyArray
    force: bool = False
    costs: bool = False  # Whether a forced token still adds its log-probability to the beam's.
    into: int | None = None  # If set, the barred token's probability is added to this token's.


class Place(NamedTuple):
    """Describes each beam's progress, for `decoding_rules`."""

    tokens: AnyArray
    position: AnyArray
    chosen: AnyArray  # The number of tokens written after the forced start tokens.
    to_summary: AnyArray  # The number of tokens left until `summary_start`.

    @property
    def in_preamble(self) -> AnyArray:
        return self.to_summary > 0


class CardText(NamedTuple):
    """Holds what an export's model card says about the format."""

    code: str = "summary = output.strip()"  # This takes the summary from transformers' output.
    usage: str = ""
    caveat: str = ""


@dataclass(frozen=True)
class TargetFormat:
    special: SpecialIds = SpecialIds()

    lists_entities: ClassVar[bool] = False  # Whether `Draft.entities` and a user's list are used.

    # A format with a preamble overrides these.

    def preamble(self, target: Target) -> list[int]:
        """Returns the tokens that come before a record's summary."""
        return []

    def preamble_lengths(self, targets: np.ndarray) -> np.ndarray | int:
        """Returns each preamble's length, from the token counts in the records' index."""
        return 0

    def preamble_room(self, budget: int) -> int:
        """Returns the most tokens, with any separator, of a preamble decoded under `entity_budget`.

        A format with a preamble must return more than 0 even for a budget of 0, because that is how
        `has_preamble` detects it.
        """
        return 0

    def summary_start(self, tokens: AnyArray) -> AnyArray | int:
        """Returns the index of each beam's first summary token, counting from the start token.

        While a preamble is unfinished, the index lies past the end of the array.
        """
        return 0

    def split(self, tokens: list[int]) -> tuple[list[int], list[int] | None]:
        """Splits tokens into the preamble and the summary, which is None until it starts.

        The tokens may include the start tokens. A separator belongs to neither part.
        """
        return [], tokens

    def decoding_rules(self, place: Place, settings: SearchConfig[Resolved]) -> list[TokenRule]:
        return []

    # It may override these too.

    @classmethod
    def of(cls, config: Config, special: SpecialIds) -> "TargetFormat":
        return cls(special)

    @property
    def new_tokens_like(self) -> int:
        """Returns the id whose embedding the new tokens are initialised from.

        A token that started at the mean embedding would never have the highest logit.
        """
        return self.special.eos

    def ranked_length(self, summary_length: AnyArray, whole_length: AnyArray) -> AnyArray:
        """Returns the length that the length penalty divides a beam's score by."""
        return summary_length

    @property
    def new_tokens(self) -> tuple[int, ...]:
        """Lists the ids that the format adds to the model's vocabulary."""
        return ()

    def list_lengths(self, targets: np.ndarray) -> np.ndarray:
        """Returns the number of tokens in each training target's entity list.

        Training sets the default `entity_budget` to a high percentile of these.
        """
        return targets["entities"]

    def read_list(self, text: str) -> list[str]:
        """Returns the names in a preamble's text."""
        return []

    def given_room(self, spare: int) -> int:
        """Returns the most tokens of a user's list, if the model has `spare` free positions."""
        return 0

    def encode_given(
        self, names: Sequence[str], tokenizer: "Tokenizer", spare: int, what: str
    ) -> list[int]:
        """Turns a user's list of names into a preamble. Messages call the list `what`."""
        raise NotImplementedError

    def card_text(self, settings: SearchConfig) -> CardText:
        return CardText()

    # The rest follows from the methods above.

    @property
    def name(self) -> str:
        """Returns the setting that turns the format on, or "" for the plain format."""
        return next((name for name, kind in TARGET_FORMATS.items() if isinstance(self, kind)), "")

    @property
    def new_rows(self) -> tuple[int, ...]:
        """Lists the token ids for which a training run adds rows to the embedding table.

        The ids of characters that were added to the tokenizer come first, and then `new_tokens`.
        """
        return *self.special.new_characters, *self.new_tokens

    @property
    def has_preamble(self) -> bool:
        return self.preamble_room(0) > 0

    def build(self, target: Target) -> list[int]:
        """Returns the labels that a record's target trains the decoder on."""
        return [*self.special.opening, *self.preamble(target), *target.summary, self.special.eos]

    def lengths(self, targets: np.ndarray) -> np.ndarray:
        """Returns the length of what `build` gives for each target, without reading any record."""
        return len(self.special.opening) + self.preamble_lengths(targets) + targets["summary"] + 1

    def parse(
        self,
        tokens: Sequence[int],
        start_length: int,
        tokenizer: "Tokenizer",
        limits: SearchConfig[Resolved],
    ) -> Draft:
        """Reads a finished sequence, whose first `start_length` tokens were forced."""
        preamble, summary = self.split(list(tokens[start_length:]))
        counted = [*tokens[:start_length], *(summary or ())]
        return Draft(
            tokenizer.decode(counted[1:]),
            self.read_list(tokenizer.decode(preamble)),
            hit_length_limit=len(counted) >= limits.max_length,
            list_was_cut=len(preamble) >= max(limits.entity_budget, 1),
            preamble=tokens[start_length : len(tokens) - len(summary or ())],
        )


def format_of(config: Config, special: SpecialIds) -> TargetFormat:
    """Returns the format that the config turns on, or else the plain one."""
    if len(chosen := [name for name in TARGET_FORMATS if getattr(config, name)]) > 1:
        raise InputError(f"{' and '.join(chosen)} are each a target format. Turn only one on.")
    return TARGET_FORMATS[chosen[0]].of(config, special) if chosen else TargetFormat(special)
