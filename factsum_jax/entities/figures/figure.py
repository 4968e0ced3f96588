"""Says what a figure means, in a form that is the same for every kind of figure.

In a source a figure gives facts, such as "a mass of 0.05 g". In a summary it makes claims, such as
"a mass from 0.045 to 0.055 g". A claim holds if the source has a fact of its kind in its interval.
"""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple, Protocol

Value = Decimal | int
Fact = tuple[str, Value]  # A kind, and a value.

# A kind is a unit's dimension, a part of a date, or one of these.
BARE, COUNT = "bare", "count"  # "She is 34", and "34 sites".
AS_WRITTEN = "any unit"  # A number without its unit: a source's "50 mg" supports a bare "50".
ANY_SUM = "any currency"  # A table's 240 "(in millions)" supports "$240m" and "£240m" alike.
ABOVE, BELOW = "above", "below"  # The two numbers of "120/80".
# A source's number, such as 2000, that may be a year. It supports only its exact value.
MAYBE_A_YEAR = "year or number"
# A source's number that has no unit. It supports an amount with a unit only on the same topic: the
# exchange "How much ramipril?" "Ten." supports "10 mg of ramipril".
UNIT_UNSAID = "unit unsaid"


class Claim(NamedTuple):
    kind: str
    low: Value
    high: Value
    topic: frozenset[str] | None = None  # If set, a fact's clause must have one of these stems.
    # A fact with one of these directions cannot support the claim. For "fell 5%", it is {"up by"}.
    opposites: frozenset[str] = frozenset()


Need = Sequence[Claim]  # Alternative claims for one part of a figure. Any one is enough.


class Meaning(Protocol):
    def facts(self) -> Iterable[Fact]:
        """Lists the facts that it gives in a source."""

    def needs(self) -> Sequence[Need]:
        """Lists the parts that must all be supported."""


class Exact(NamedTuple):
    """Holds the meaning of a figure that is never rounded, such as a date.

    In a source, the figure states the facts in `gives`. In a summary, it is supported if the source
    states at least one fact from each list in `asks`.
    """

    gives: Sequence[Fact]
    asks: Sequence[Sequence[Fact]]

    def facts(self) -> Sequence[Fact]:
        return self.gives

    def needs(self) -> list[Need]:
        return [[Claim(kind, value, value) for kind, value in part] for part in self.asks]


class Figure(NamedTuple):
    label: str  # As spaCy would name it, such as MONEY or DATE.
    first: int  # Token indices, with `stop` exclusive.
    stop: int
    meaning: Meaning
    # If False, it is not checked in a summary, but is evidence in a source, as "a pair" is for 2.
    is_stated: bool = True


def exact(label: str, first: int, stop: int, *facts: Fact) -> Figure:
    """Makes a figure that states all of `facts` in a source.

    In a summary, the figure is supported if the source states any one of `facts`.
    """
    return Figure(label, first, stop, Exact(facts, [facts]))
