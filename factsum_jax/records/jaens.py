"""JAENS (Nan et al. 2021) has the model write the summary's entities before the summary:

    Sandwick, Harbour Trust <separator> Sandwick's pier will reopen, the Harbour Trust says.

Every record stores its list, so JAENS can be turned on when training starts. In decoding, the list
has a token budget of its own, after which the separator is forced.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.models.special_tokens import SEPARATOR
from factsum_jax.records.record import Target
from factsum_jax.records.target_format import AnyArray, CardText, TargetFormat, TokenRule
from factsum_jax.settings.declaration import Resolved
from factsum_jax.settings.schema import SearchConfig

if TYPE_CHECKING:  # A bare accelerator image has no tokenizers.
    from factsum_jax.pretrained.tokenizer import Tokenizer

MAX_LIST = 128  # This counts tokens.
_JOINER = ", "
_CODE = 'entities, _, summary = (part.strip() for part in output.rpartition("{separator}"))'
_USAGE = (
    "A JAENS model first lists the summary's entities, between commas, then writes `{separator}`, "
    "and then\nthe summary. Split its output at that separator, as above."
)
_CAVEAT = (
    "**JAENS's decoding rules.** factsum forces the separator after {budget} tokens of list, and "
    "bars the end\n  before it. Its length limits, length penalty and n-gram blocking see the "
    "summary alone. transformers\n  counts the list too, so its text can differ, and may have no "
    "separator. N-gram blocking is off in\n  `generation_config.json`, because it would keep the "
    "listed names out of the summary."
)


def entity_list(names: Iterable[Sequence[str]]) -> list[str]:
    """Lists the first fragment of each entity that the source supports, in order, without repeats.

    It takes a fragment and not the whole entity, or the list would teach the model to invent the
    rest.
    """
    items: dict[str, str] = {}
    for fragments in filter(None, names):
        item = " ".join(fragments[0].replace(", ", " ").replace(",", "").split())
        items.setdefault(item.casefold(), item)
    return list(items.values())


def encode_entity_list(
    names: Iterable[Sequence[str]], tokenizer: "Tokenizer"
) -> tuple[list[int], bool]:
    """Returns the tokens of a record's list, and whether it had to be cut.

    A cut keeps only whole items, since half a name would teach the model to write half names.
    """
    text = _JOINER.join(entity_list(names))
    if not (encoded := tokenizer.encode(text, MAX_LIST)).cut:
        return encoded.ids, False
    whole_items = text[: encoded.spans[-1][1] + 1].rpartition(",")[0]
    return tokenizer.encode(whole_items, MAX_LIST).ids, True


@dataclass(frozen=True)
class Jaens(TargetFormat):
    lists_entities = True

    @property
    def new_tokens(self) -> tuple[int, ...]:
        return (self.special.separator,)

    def preamble(self, target: Target) -> list[int]:
        return [*target.entities, self.special.separator]

    def preamble_lengths(self, targets: np.ndarray) -> np.ndarray:
        return targets["entities"] + 1

    def preamble_room(self, budget: int) -> int:
        return budget + 1

    def summary_start(self, tokens: AnyArray) -> AnyArray:
        before_separator = (tokens == self.special.separator).cumsum(-1) == 0
        return before_separator.sum(-1) + 1

    def split(self, tokens: list[int]) -> tuple[list[int], list[int] | None]:
        if self.special.separator not in tokens:
            return tokens, None
        at = tokens.index(self.special.separator)
        return tokens[:at], tokens[at + 1 :]

    def decoding_rules(
        self, chosen: AnyArray, in_preamble: AnyArray, settings: SearchConfig[Resolved]
    ) -> list[TokenRule]:
        separator = self.special.separator
        return [
            TokenRule(self.special.eos, in_preamble),
            TokenRule(separator, ~in_preamble),
            TokenRule(separator, in_preamble & (chosen >= settings.entity_budget), force=True),
        ]

    def read_list(self, text: str) -> list[str]:
        return [item.strip() for item in text.split(",") if item.strip()]

    def given_room(self, spare: int) -> int:
        return min(MAX_LIST, spare - 1)

    def encode_given(
        self, names: Sequence[str], tokenizer: "Tokenizer", spare: int, what: str
    ) -> list[int]:
        text, room = _JOINER.join(entity_list([name] for name in names)), self.given_room(spare)
        if (encoded := tokenizer.encode(text, room)).cut:
            raise InputError(f"{what} has over {room} tokens. List fewer names.")
        return [*encoded.ids, self.special.separator]

    def card_text(self, settings: SearchConfig) -> CardText:
        values = {"separator": SEPARATOR, "budget": settings.entity_budget}
        return CardText(*(text.format(**values) for text in (_CODE, _USAGE, _CAVEAT)))
