"""Says what a figure means, in a form that is the same for every kind of figure.

In a source a figure gives facts, such as "a mass of 0.05 g". In a summary it makes claims, such as
"a mass from 0.045 to 0.055 g". A claim holds if the source has a fact of its kind in its interval.
"""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple, Protocol

Value = Decimal | int
Fact = tuple[str, Value]  # A kind, and a value.

# These are the kinds of a number with no unit: one that stands alone, as in "she is 34", and one
# that counts something, as in "34 sites".
BARE, COUNT = "bare", "count"
AS_WRITTEN = "any unit"  # This is the kind of an amount's number, taken without its unit.
ANY_SUM = "any currency"  # This is the kind of a cell with a scale, in a table that names none.
ABOVE, BELOW = "above", "below"  # These are the kinds of the two numbers of "120/80".
# Only claims have this kind. A speaker often leaves a unit unsaid, so a bare number supports such
# a claim, but only where the words around both are about the same thing.
UNIT_UNSAID = "unit unsaid"


class Claim(NamedTuple):
    kind: str
    low: Value
    high: Value
    # If there is a topic, a fact must share one of its stems. `Surroundings` gives both of these.
    topic: frozenset[str] | None = None
    opposites: frozenset[str] = frozenset()  # A fact of one of these directions is no support.


Need = Sequence[Claim]  # These are readings of one part of a figure, and any one is enough.


class Meaning(Protocol):
    def facts(self) -> Iterable[Fact]:
        """Lists what a source that has the figure supports."""

    def needs(self) -> Sequence[Need]:
        """Lists the parts that must all be supported."""


class Exact(NamedTuple):
    """Holds the meaning of a figure that is never rounded, such as a date or a score."""

    gives: Sequence[Fact]
    asks: Sequence[Sequence[Fact]]

    def facts(self) -> Sequence[Fact]:
        return self.gives

    def needs(self) -> list[Need]:
        return [[Claim(kind, value, value) for kind, value in part] for part in self.asks]


class Figure(NamedTuple):
    label: str  # As spaCy would name it, such as MONEY or DATE.
    first: int  # These count tokens.
    stop: int
    meaning: Meaning
    is_stated: bool = True  # A word such as "both" supports a figure, and needs no support itself.


def itself(label: str, first: int, stop: int, *facts: Fact) -> Figure:
    """Makes a figure that is supported by any of the facts that it gives."""
    return Figure(label, first, stop, Exact(facts, [facts]))
