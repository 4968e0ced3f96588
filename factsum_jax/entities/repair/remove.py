"""Removes an unsupported entity from an English sentence, if the original entails the result.

Each rule returns an edit, or None. An edit drops a detail, such as an aside, or widens a
description where `monotonicity.py` allows. Subjects, objects and attributions are never removed.
"""

import re

from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.recognisers.parse import Parse
from factsum_jax.entities.repair.adverbials import adverbial, age_at_death, interval, penalty
from factsum_jax.entities.repair.amounts import count, length_of_time, price, sum_of_money
from factsum_jax.entities.repair.appositions import after_a_role, aside, in_a_title
from factsum_jax.entities.repair.edit import Edit
from factsum_jax.entities.repair.mention import Mention
from factsum_jax.entities.repair.modifiers import by_its_kind, modifier, owner
from factsum_jax.entities.strict.words import read
from factsum_jax.entities.support import Verdict
from factsum_jax.entities.types import FIGURES

_QUALIFIER = re.compile(r"(?:(?:north|south|east|west|central|inner|greater|rural)(?:ern)?[ -])+\Z")
_ZERO = re.compile(r"(?i)\b(?:zero|nil)\b|(?<![\d.,:–-])0+(?:\.0+)?(?![.,:–-]?\d)")
_RULES = (
    aside,
    after_a_role,
    in_a_title,
    modifier,
    count,
    sum_of_money,
    owner,
    penalty,
    age_at_death,
    price,
    interval,
    length_of_time,
    adverbial,
    by_its_kind,
)


def without(sentence: str, parse: Parse, verdict: Verdict, source: str) -> Edit | None:
    if _ZERO.search(verdict.entity.text):  # Keep a zero: "won 0 votes" is not "won votes".
        return None
    whole = Verdict(_whole_word(sentence, verdict.entity), verdict.match)
    if (root := parse.root_of(whole.entity[2:])) is None or parse.is_root(root):
        return None
    if not any(word.tag[:2] == "VB" for at, word in enumerate(parse.words) if parse.is_root(at)):
        return None  # With no main verb, the parse is unreliable.
    if parse.children(root, "conj", "cc") or parse.words[root].relation == "conj":
        return None
    mention = Mention(sentence, parse, whole, root, read(source))
    edit = next(filter(None, (rule(mention) for rule in _RULES)), None)
    return edit and edit._replace(verdict=verdict)


def _whole_word(sentence: str, entity: Entity) -> Entity:
    """Extends an entity to all of "seven-time", "Leeds-based", "east Kent" and "US$5m"."""
    start, end = entity[2:]
    rest = r"(?:-[a-z]+){1,2}(?= )" if entity.label in FIGURES else r"-(?:based|born|winning)(?= )"
    if found := re.match(rest, sentence[end:]):
        end += found.end()
    elif found := re.match(r" (?:morning|afternoon|evening|night)\b", sentence[end:]):
        end += found.end() * (entity.label == "DATE")
    if entity.label not in FIGURES and (found := _QUALIFIER.search(sentence, 0, start)):
        start = found.start()
    while entity.text[0] in "£$€" and sentence[start - 1 : start].isalpha():
        start -= 1
    return Entity(sentence[start:end], entity.label, start, end)
