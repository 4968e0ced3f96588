"""Reads the words around a figure: its topic, and its direction, such as "up by"."""

from collections import Counter
from functools import cached_property

from factsum_jax.entities.figures import english
from factsum_jax.entities.figures.figure import Figure
from factsum_jax.entities.figures.readers.amounts import Amount
from factsum_jax.entities.figures.readers.numerals import Text
from factsum_jax.entities.stop_words import stop_words
from factsum_jax.entities.usage import cluster_of

_STOPS = frozenset({"", "\n", ".", "!", "?"})
_ENDS_A_CLAUSE = _STOPS | {",", ";", "and", "but", "while"}
_REACH = 16  # How many tokens on each side of a figure are searched for its topic.
_STEM = 5  # A word's stem is its first letters, up to this many.
_IS = ("is", "am", "are", "was", "were", "s", "m", "re")
_OPPOSITE = {"up": "down", "down": "up", "over": "under", "under": "over"}
_OPPOSITE |= {"profit": "loss", "loss": "profit"}
_PERIODS = frozenset(english.PERIODS.values())
_BEFORE_A_CHANGE = ("a", "full", "further", "another", "(", ":")


class Surroundings:
    def __init__(self, text: Text, figures: list[Figure]) -> None:
        self._text, self._figures = text, figures
        self._topics: dict[tuple[int, int], frozenset[str]] = {}

    def topic(self, first: int, stop: int) -> frozenset[str]:
        """Returns the word stems of a figure's clause, stopping at any other figure.

        If a question ends shortly before the figure, the question's stems are added. If the figure
        opens a clause after a comma, the previous clause's stems are added.
        """
        if (first, stop) not in self._topics:
            self._topics[first, stop] = self._topic(first, stop)
        return self._topics[first, stop]

    def _topic(self, first: int, stop: int) -> frozenset[str]:
        words, start, end = self._text.words, self._back(first, _ENDS_A_CLAUSE), stop
        while end < stop + _REACH and words[end] not in _ENDS_A_CLAUSE and end not in self._firsts:
            end += 1
        stems = self._stems(start, end)
        # Add the noun's Brown cluster, so that "shops" matches "stores".
        if self.counts_things(stop):
            stems |= {cluster_of(words[stop])} - {""}
        if "?" in (earlier := words[max(first - _REACH, 0) : first]):
            mark = first - 1 - earlier[::-1].index("?")
            # Borrow the question's topic only if no other figure lies between the "?" and this one.
            if self._stops.isdisjoint(range(mark, first)):
                stems |= self._stems(self._back(mark, _STOPS), mark)
        if words[start - 1] == "," and not self._stems(start, first):
            stems |= self._stems(self._back(start - 1, _ENDS_A_CLAUSE), start)
        return frozenset(stems | {english.MEASURED["age"]} if self._is_an_age(first) else stems)

    def counts_things(self, stop: int) -> bool:
        """Says whether a specific plural follows a number: "jobs", but not "people"."""
        noun = self._text.words[stop]
        is_plural = noun.endswith("s") and self._text.written(stop).islower()
        return is_plural and noun not in stop_words() and noun not in english.ANY_KIND

    def directions(self, first: int, stop: int) -> set[str]:
        """Returns a figure's movement ("up by"), hedge ("over") and period ("day")."""
        hedges, _ = english.HEDGES.ending(self._text.words, first)
        return {self._move(first, stop), self._period(stop), *filter(None, hedges)}

    def opposites(self, figure: Figure) -> frozenset[str]:
        if figure.label in ("TIME", "ORDINAL"):
            return frozenset()
        found = self.directions(figure.first, figure.stop)
        if isinstance(figure.meaning, Amount) and figure.meaning.sign == "minus":
            found = {"down by"} | (found & _PERIODS)
        # For a date, keep only "over" or "under". A movement beside a date, as in "sales fell from
        # May", describes something else.
        if figure.label == "DATE":
            found &= {"over", "under"}
        ways = (direction.partition(" ") for direction in found)
        moves = {_OPPOSITE[way] + gap + role for way, gap, role in ways if way in _OPPOSITE}
        return frozenset(moves | (_PERIODS - found if found & _PERIODS else set()))

    def _period(self, stop: int) -> str:
        """Reads the "day" of "5 mg/day", "5 mg a day" and "5 mg daily"."""
        word, after = self._text.words[stop : stop + 2]
        if word in ("/", "per", "a", "an", "each", "every"):
            is_when = self._text.words[stop + 2] in ("ago", "earlier", "before", "later", "after")
            return "" if is_when else english.PERIODS.get(after, "")
        return english.PERIODS.get(word, "") if word.endswith("ly") else ""

    def _move(self, first: int, stop: int) -> str:
        """Says which way a figure moves, and whether it is the change, the start or the end.

        It gives "up by" for "rose 12%" and "a 12% rise", and "down to" for "fell to 12%".
        """
        words = self._text.words
        if way := english.CHANGES.get(words[stop]):
            return f"{way} by"
        if words[first - 1] == "+" and first - 1 not in self._stops:
            return "up by"
        at = english.HEDGES.ending(words, first)[1] - 1
        while at > first - 6 and (words[at] in _BEFORE_A_CHANGE or words[at].endswith("ly")):
            at -= 1
        role = words[at] if words[at] in ("to", "from") else "by"
        has_link = words[at] in ("to", "from", "by", "of")
        for back in range(at - has_link, at - 1 - 3 * has_link, -1):
            if way := english.MOVES.get(words[back]):
                return f"{way} {role}"
            is_a_pause = words[back] == "," and words[back - 1].endswith("ly")
            is_in_the_clause = words[back].isalpha() and words[back] not in _ENDS_A_CLAUSE
            if not (is_a_pause or is_in_the_clause) or words[at] == "of":
                break
        return ""

    def _is_an_age(self, at: int) -> bool:
        """Says whether a number is an age, as in "Ann, 34, won" or "she is only 34"."""
        words = self._text.words
        at -= words[at - 1] in ("only", "just", "now", "both", "about", "nearly", "almost")
        if words[at - 1] in (",", "("):
            return words[at - 2].isalpha()
        subject = words[at - 2 - (words[at - 2] in ("'", "’"))]
        return words[at - 1] in _IS and subject in ("i", "you", "he", "she", "they", "who")

    def _back(self, at: int, ends: frozenset[str]) -> int:
        words, least = self._text.words, max(at - _REACH, 0)
        while (
            at > least and words[at - 1] not in ends and (ends is _STOPS or at not in self._stops)
        ):
            at -= 1
        return at

    def _stems(self, first: int, stop: int) -> set[str]:
        words, common = self._text.words[first:stop], stop_words()
        plain = (w for w in words if w.isalpha() and w not in common and w not in self._no_topic)
        stems = {word.removesuffix("s")[:_STEM] for word in plain if len(word) > 2}
        return stems | {english.MEASURED[word] for word in words if word in english.MEASURED}

    @cached_property
    def _firsts(self) -> set[int]:
        return {figure.first for figure in self._figures if figure.is_stated}

    @cached_property
    def _stops(self) -> set[int]:
        return {figure.stop for figure in self._figures if figure.is_stated}

    @cached_property
    def _no_topic(self) -> set[str]:
        """Lists the words that give no topic: numbers, and speakers' labels ("Doctor:")."""
        words = self._text.words
        labels = Counter(words[at - 1] for at, word in enumerate(words) if word == ":")
        return {label for label, count in labels.items() if count > 1} | english.CARDINALS.keys()
