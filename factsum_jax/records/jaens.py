"""JAENS (Nan et al. 2021) has the model write the summary's entities before the summary:

    Entities: Sandwick | Harbour Trust <separator>:Sandwick's pier will reopen, the trust says.

That is `JaensInWords`. `Jaens` is the paper's form, which has only commas and the separator.
Every record stores both lists, so JAENS can be turned on when training starts. In decoding, the
list has a separate token budget, after which the separator is forced.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.models.special_tokens import MARKERS, SEPARATOR, SpecialIds
from factsum_jax.records.record import Target
from factsum_jax.records.target_format import AnyArray, CardText, Place, TargetFormat, TokenRule
from factsum_jax.settings.declaration import Resolved
from factsum_jax.settings.schema import Config, SearchConfig

if TYPE_CHECKING:  # A bare accelerator image has no tokenizers.
    from factsum_jax.pretrained.tokenizer import Tokenizer

MAX_LIST = 128  # Tokens.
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

    If the source has only "Smith", listing "John Smith" would teach the model to invent "John".
    """
    items: dict[str, str] = {}
    for fragments in filter(None, names):
        item = " ".join(fragments[0].replace(", ", " ").replace(",", "").split())
        items.setdefault(item.casefold(), item)
    return list(items.values())


@dataclass(frozen=True)
class Jaens(TargetFormat):
    lists_entities = True
    opens_list: ClassVar[str] = ""
    joiner: ClassVar[str] = ", "

    @classmethod
    def of(cls, config: Config, special: SpecialIds) -> "Jaens":
        return Jaens(special) if config.jaens_form == "paper" else JaensInWords(special)

    @classmethod
    def encode_list(
        cls, names: Iterable[Sequence[str]], tokenizer: "Tokenizer", room: int = MAX_LIST
    ) -> tuple[list[int], bool]:
        """Returns the tokens of a list, and whether it had to be cut.

        A cut keeps only whole items, since half a name would teach the model to write half names.
        """
        items = cls.joiner.join(entity_list(names))
        if not (encoded := tokenizer.encode(text := items and cls.opens_list + items, room)).cut:
            return encoded.ids, False
        end, joiner = encoded.spans[-1][1] if room > 0 else 0, cls.joiner.rstrip()
        return tokenizer.encode(text[: end + len(joiner)].rpartition(joiner)[0], room).ids, True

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

    def decoding_rules(self, place: Place, settings: SearchConfig[Resolved]) -> list[TokenRule]:
        separator, in_list = self.special.separator, place.in_preamble
        return [
            TokenRule(self.special.eos, in_list),
            TokenRule(separator, ~in_list),
            TokenRule(separator, in_list & (place.chosen >= settings.entity_budget), force=True),
        ]

    def read_list(self, text: str) -> list[str]:
        return [item.strip() for item in text.split(self.joiner.strip()) if item.strip()]

    def given_room(self, spare: int) -> int:
        return min(MAX_LIST, spare - self.preamble_room(0))

    def encode_given(
        self, names: Sequence[str], tokenizer: "Tokenizer", spare: int, what: str
    ) -> list[int]:
        room = self.given_room(spare)
        ids, was_cut = self.encode_list(([name] for name in names), tokenizer, room)
        if was_cut:
            raise InputError(f"{what} has over {room} tokens. List fewer names.")
        return self.preamble(Target([], ids, [], entities_in_words=ids))

    def card_text(self, settings: SearchConfig) -> CardText:
        values = {"separator": SEPARATOR, "budget": settings.entity_budget}
        return CardText(*(text.format(**values) for text in (_CODE, _USAGE, _CAVEAT)))


@dataclass(frozen=True)
class JaensInWords(Jaens):
    """Marks the list with plain words, as FROST does (Narayan et al. 2021).

    In the paper's form the list looks like the start of a summary, so a briefly trained model keeps
    listing names after the separator. The marker words make the two parts distinct.
    """

    opens_list = " "  # A leading space gives the first name the same tokens as in the source.
    joiner = f"{MARKERS[1]} "

    @property
    def _marker_count(self) -> int:
        return len(self.special.markers.before_list + self.special.markers.before_summary)

    @property
    def new_tokens_like(self) -> int:
        return self.special.markers.like_separator[-1]

    def preamble(self, target: Target) -> list[int]:
        head, _, _, tail = self.special.markers
        return [*head, *target.entities_in_words, self.special.separator, *tail]

    def preamble_lengths(self, targets: np.ndarray) -> np.ndarray:
        return self.list_lengths(targets) + 1 + self._marker_count

    def list_lengths(self, targets: np.ndarray) -> np.ndarray:
        return targets["entities_in_words"]

    def preamble_room(self, budget: int) -> int:
        return super().preamble_room(budget) + self._marker_count

    def summary_start(self, tokens: AnyArray) -> AnyArray:
        return super().summary_start(tokens) + len(self.special.markers.before_summary)

    def split(self, tokens: list[int]) -> tuple[list[int], list[int] | None]:
        (head, _, _, tail), (listed, rest) = self.special.markers, super().split(tokens)
        return listed[len(head) :], None if rest is None else rest[len(tail) :]

    def read_list(self, text: str) -> list[str]:
        # Drop repeated names. Decoding bars them, except in a last item that fills the budget.
        return list(dict.fromkeys(super().read_list(text)))

    def ranked_length(self, summary_length: AnyArray, whole_length: AnyArray) -> AnyArray:
        """Counts the list too, because the beam's score includes its log-probability.

        Otherwise a repetitive summary ranks highest, as it spreads that cost over the most tokens.
        """
        # Return max(unmarked, summary_length): `unmarked` is too low until all markers are written.
        unmarked = whole_length - self._marker_count
        return unmarked + (summary_length - unmarked) * (unmarked < summary_length)

    def decoding_rules(self, place: Place, settings: SearchConfig[Resolved]) -> list[TokenRule]:
        head, (*_, joiner), like, tail = self.special.markers
        listing = place._replace(
            chosen=place.chosen - len(head), to_summary=place.to_summary - len(tail)
        )
        separator, budget = self.special.separator, settings.entity_budget
        in_list = listing.in_preamble
        is_full = in_list & (listing.chosen >= budget)
        is_a_repeat = in_list & ~is_full & _repeats_an_item(listing, joiner, budget)
        # Give the separator the probability of the word whose embedding it was initialised from.
        rules = [TokenRule(like[0], in_list, into=separator)] if len(like) == 1 else []
        rules += [
            TokenRule(self.special.eos, in_list),
            TokenRule(joiner, ~in_list | is_a_repeat),
            TokenRule(separator, ~in_list | is_a_repeat),
            # Charge for the forced separator, or a list that fills its budget would rank too high.
            TokenRule(separator, is_full, force=True, costs=True),
        ]
        rules += (TokenRule(t, place.chosen == at, force=True) for at, t in enumerate(head))
        left = place.to_summary
        rules += (TokenRule(t, left == len(tail) - at, force=True) for at, t in enumerate(tail))
        return rules

    def card_text(self, settings: SearchConfig) -> CardText:
        text, (head, joiner, _, tail) = super().card_text(settings), MARKERS
        entities = f'entities = entities.removeprefix("{head}").replace("{joiner}", ",").strip()'
        summary = f'summary = summary.removeprefix("{tail}").strip()'
        caveat = text.caveat.replace(", length penalty", "")  # Here it counts the list too.
        usage = text.usage.replace("commas", "vertical bars")
        return CardText(f"{text.code}\n{entities}\n{summary}", usage, caveat)


def _repeats_an_item(place: Place, joiner: int, budget: int) -> AnyArray:
    """Says of each beam whether the last item of its list so far equals an earlier one."""
    xp, at = place.tokens.__array_namespace__(), np.arange(budget + 1)
    listed = xp.take_along_axis(place.tokens, place.position - place.chosen + at, -1, mode="clip")
    is_joiner = (listed == joiner) & (at < place.chosen)
    start = (is_joiner * (at + 1)).max(-1, keepdims=True)
    length = place.chosen - start
    item = xp.take_along_axis(listed, start + at, -1, mode="clip")
    wanted = xp.where(at == length, joiner, item)  # An earlier item ends with the joiner.
    # `from_each[..., i, :]` holds the entity list's tokens from index `i` onwards.
    from_each = listed[..., np.minimum(at[:, None] + at, budget)]
    is_same = ((from_each == wanted[..., None, :]) | (at > length)[..., None, :]).all(-1)
    starts_an_item = (at == 0) | xp.roll(is_joiner, 1, -1)
    return (is_same & starts_an_item & (at < start)).any(-1, keepdims=True)
