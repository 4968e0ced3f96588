"""Takes an unsupported entity out of an English sentence, if the rest follows from the original.

Each rule returns an edit, or None if it does not apply. An edit either says less of a thing that
stays the same, as an aside does, or widens a description where `monotonicity.py` allows that.
A subject, an object and an attribution are never removed.
"""

import re
from itertools import takewhile

from factsum_jax.entities.dictionary import is_ordinary, is_proper
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.recognisers.parse import Parse
from factsum_jax.entities.repair.adverbials import (
    adverbial,
    age_at_death,
    interval,
    is_on_the_calendar,
    penalty,
)
from factsum_jax.entities.repair.amounts import count, length_of_time, price, sum_of_money
from factsum_jax.entities.repair.edit import Edit
from factsum_jax.entities.repair.mention import Mention
from factsum_jax.entities.repair.monotonicity import has_operator, kind_of
from factsum_jax.entities.repair.shorten import NAMING
from factsum_jax.entities.strict.lexicon import CLUBS, KINDS, OFFICES, TITLES, word_set
from factsum_jax.entities.strict.words import key_of, read
from factsum_jax.entities.support import Verdict
from factsum_jax.entities.types import FIGURES, MISSED

_MODIFIERS = ("compound", "nmod", "amod", "nummod")
_AMOUNTS = word_set(
    """dose share stake majority limit cap minimum maximum threshold chance worth rate target day
    week month year period basis level range"""
)
_BODIES = word_set("club side firm company giant maker carmaker retailer charity capital bank")
# Before a name, these cannot do without a modifier: "Kent man Lee" is not "Man Lee".
_NO_TITLES = _BODIES | word_set("man woman boy girl native international target outfit team number")
_QUALIFIER = re.compile(r"(?:(?:north|south|east|west|central|inner|greater|rural)(?:ern)?[ -])+\Z")
_EXTENTS = word_set("long old strong high wide deep tall")
_MEASURED = re.compile(r"\S+-\S+(?: day| week| month| year)?|\w{0,2}[£$€]\S+(?: \w+illion)?|\S+%")
_BARE_KINDS = (
    KINDS
    - CLUBS
    - word_set("kingdom nation republic sea state street house office police county bank union")
)


def without(sentence: str, parse: Parse, verdict: Verdict, source: str) -> Edit | None:
    """Returns an edit that says the same with less detail, if a rule finds one."""
    whole = Verdict(_whole_word(sentence, verdict.entity), verdict.match)
    if (root := parse.root_of(whole.entity[2:])) is None or parse.is_root(root):
        return None
    if not any(word.tag[:2] == "VB" for at, word in enumerate(parse.words) if parse.is_root(at)):
        return None  # The parse of a note's fragments cannot be trusted.
    if parse.children(root, "conj", "cc") or parse.words[root].relation == "conj":
        return None
    mention = Mention(sentence, parse, whole, root, read(source))
    edit = next(filter(None, (rule(mention) for rule in _RULES)), None)
    return edit and edit._replace(verdict=verdict)


def _whole_word(sentence: str, entity: Entity) -> Entity:
    """Takes in what belongs to an entity, as of "seven-time", "Leeds-based", "east Kent" and "US$5m"."""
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


def _aside(mention: Mention) -> Edit | None:
    """Removes what stands between brackets or commas, as in "The coach, Ann Lee, said"."""
    start, end = mention.verdict.entity[2:]
    before, after, head = mention.sentence[:start], mention.sentence[end:], mention.head
    if before.endswith("(") and after.startswith(")"):
        is_of_a_thing = kind_of(mention.parse, max(len(mention.earlier) - 2, 0)) != "general"
        is_of_a_thing |= re.search(r"\d\w* \(\Z", before) is not None
        return mention.removal((start - 1, end + 1)) if is_of_a_thing else None
    is_set_off = before.endswith(", ") and after[:1] in (",", ".", "")
    if not is_set_off or mention.word.relation not in ("appos", "npadvmod"):
        return None
    is_in_a_list = re.match(r", (?:[\w'’-]+,? ){0,4}(?:and|or) ", after)
    if (
        is_in_a_list
        or not head.tag.startswith("NN")
        or kind_of(mention.parse, mention.word.head) == "general"
    ):
        return None
    is_an_age = re.fullmatch(r"\d\d?", mention.verdict.entity.text)
    if not (is_an_age or mention.label == ("GPE" if head.tag == "NNP" else "PERSON")):
        return None
    ends_a_clause = re.match(r",? (?:\w+ ){0,3}(?:says?|said|told|heard|confirmed)\b", after[1:])
    needs_comma = re.match(r", (?:\d+,|wh|of |from )", after)
    needs_comma = needs_comma or (ends_a_clause and not head.relation.startswith("nsubj"))
    takes_comma = after.startswith(",") and not needs_comma
    return Edit(start - 2, end + takes_comma, "", "removed", mention.verdict)


def _after_a_role(mention: Mention) -> Edit | None:
    """Leaves a person's role to stand for them: "Leeds striker Ann Lee" is "the Leeds striker"."""
    parse, entity, earlier = mention.parse, mention.verdict.entity, mention.earlier
    earlier = earlier[:-1] if earlier and earlier[-1].text in ("Sir", "Dame") else earlier
    if (
        mention.label not in ("PERSON", "ORG", "GPE", MISSED)
        or not earlier
        or NAMING.search(mention.sentence, 0, entity.end)
    ):
        return None
    role, at = earlier[-1], len(earlier) - 1
    is_described = role.tag == "NN" and role.text.islower() and key_of(role.text) not in TITLES
    if (
        (mention.label != "PERSON" and role.text not in _BODIES)
        or not entity.text[:2].istitle()
        or re.search(r"\d", entity.text)
    ):
        return None
    if mention.comes_twice(role) or not (is_described or key_of(role.text) in OFFICES):
        return None
    if mention.word.relation == "appos" and mention.word.head == at:
        first = parse.phrase(at)[0]
    elif role.relation in ("compound", "nmod") and role.head == mention.root:
        first = parse.phrase(mention.root)[0]
    else:
        return None
    if any(word.tag == "CC" for word in earlier[max(first - 1, 0) :]):
        return None
    is_cut_short = first and earlier[first - 1].tag.startswith(("NN", "JJ", "HYPH", "DT", "POS"))
    if is_cut_short or mention.sentence.startswith(" (", entity.end):
        return None
    if any(word.text.lower() in ("a", "an") for word in earlier[first:]):
        return None  # "A baby Jesus" is no baby.
    if any(word.relation in ("det", "poss") for word in earlier[first:]):
        return Edit(role.end, mention.bare_end, "", "removed", mention.verdict)
    opener = earlier[first]
    described = mention.sentence[opener.start : role.end]
    is_a_word = is_ordinary(opener.text) and not is_proper(opener.text)
    is_a_word &= first == at or earlier[first + 1].tag != "IN"  # Not "the bank of England".
    opens_a_name = first < at and earlier[first + 1].text.istitle() and opener.relation != "amod"
    if first == 0 and is_a_word and not opens_a_name:
        described = described[0].lower() + described[1:]
    possessive = mention.sentence[mention.bare_end : entity.end]
    return mention.removal((opener.start, entity.end), f"the {described}{possessive}")


def _in_a_title(mention: Mention) -> Edit | None:
    """Says less of someone who is named: "Leeds striker Ann Lee" is "Striker Ann Lee"."""
    entity, words = mention.verdict.entity, mention.parse.words
    later = [word for word in words if word.start >= entity.end]
    title = list(
        takewhile(lambda word: word.text.islower() and word.tag[:2] in ("NN", "JJ"), later)
    )
    if not 0 < len(title) < min(4, len(later)) or later[len(title)].tag != "NNP":
        return None
    if (
        has_operator(mention.sentence, title)
        or title[-1].tag == "JJ"
        or title[-1].text in _NO_TITLES
    ):
        return None
    is_anybodys = mention.label == "NORP" or (
        mention.label in FIGURES and _MEASURED.fullmatch(entity.text)
    )
    if mention.earlier:  # After another name, "chairman Ann Lee" would seem to be its chairman.
        opens = bool(is_anybodys) and mention.earlier[-1].tag in ("IN", ",", "VBZ", "VBD", "VBN")
    else:
        is_a_verb = any(words[word.head] == word for word in title)
        opens = not is_a_verb and (bool(is_anybodys) or mention.label not in FIGURES)
    return mention.removal(entity[2:]) if opens else None


def _modifier(mention: Mention) -> Edit | None:
    """Removes what describes one thing: "a Kent farm" is "a farm", and "a 2-0 win" "a win"."""
    parse, entity, following = mention.parse, mention.verdict.entity, mention.following
    if mention.word.relation not in _MODIFIERS or not following:
        return None
    noun = mention.word.head
    while parse.words[noun].relation in _MODIFIERS:
        noun = parse.words[noun].head
    word, (start, end) = parse.words[noun], mention.phrase
    if word.start < following.start or end > entity.end or mention.comes_twice(word):
        return None
    if not (_is_a_word_of_its_own(mention) and _may_be_less_described(mention, noun)):
        return None
    terms = re.search(r"\bon an? $", mention.sentence[:start])
    if terms and word == following and word.text in ("deal", "contract"):
        is_all = parse.phrase(noun)[-1] == noun  # "On a deal" would say nothing.
        return mention.removal((terms.start(), word.end)) if is_all else None
    article = re.match(r"(?i)(the|an?) ", mention.sentence[min(start, entity.start) :])
    return mention.removal((start, end), article[1] if article else "")


def _is_a_word_of_its_own(mention: Mention) -> bool:
    """Says whether a modifier is no part of a longer name, an amount, or "Lee designed"."""
    entity, following = mention.verdict.entity, mention.following
    before = mention.earlier[-1:]
    if not following or not all(
        w.tag.startswith(("DT", "JJ", "PRP$", "POS", "IN", ",", "VB", "CD")) for w in before
    ):
        return False
    if [word.tag for word in mention.earlier[-2:]] == ["JJ", ","]:
        return False  # As in "a large, red pin".
    if mention.label == "ORDINAL":  # As in "the 15th anniversary".
        return following.text in ("anniversary", "birthday")
    if mention.label in FIGURES and not _MEASURED.fullmatch(entity.text.lower()):
        return False
    if mention.label == MISSED and (mention.word.tag != "NNP" or is_ordinary(entity.text)):
        return False  # It may be half of a term, as in "Caesarean section".
    if following.text in _EXTENTS:
        return False
    if following.tag == "NNP":  # After a name, a capital may go on with the same name.
        return mention.label in FIGURES or (
            mention.label == "NORP" and key_of(following.text) in OFFICES
        )
    is_a_noun = following.tag in ("NN", "NNS", "JJ") and following.text.islower()
    return is_a_noun and following.text not in _AMOUNTS


def _may_be_less_described(mention: Mention, noun: int) -> bool:
    parse, word = mention.parse, mention.parse.words[noun]
    within = (parse.words[at] for at in parse.phrase(noun) if at < noun)
    if has_operator(mention.sentence, within):
        return False
    kind = kind_of(parse, noun)
    if kind == "name":  # The name says who is meant.
        is_anybodys = mention.label == "NORP" or mention.label in FIGURES
        has_a_title = not any(each.text in _NO_TITLES for each in parse.words[mention.root : noun])
        return (
            is_anybodys
            and has_a_title
            and not parse.children(noun, "det")
            and key_of(word.text) not in KINDS
        )
    if kind == "definite":
        return mention.label in FIGURES or mention.is_known_as_the(word.text)
    return kind == "indefinite" and mention.may_lose(mention.phrase, noun, word.end)


def _owner(mention: Mention) -> Edit | None:
    """Removes a possessive: "Peru's Ann Lee" is "Ann Lee", and "Friday's game" is "the game"."""
    owned, parse = mention.head, mention.parse
    if mention.word.relation != "poss" or mention.label == "PERSON" or mention.comes_twice(owned):
        return None
    between = parse.words[parse.phrase(mention.root)[-1] + 1 : mention.word.head + 1]
    if has_operator(mention.sentence, between) or parse.children(mention.word.head, "conj"):
        return None
    if owned.tag == "NNP" and key_of(owned.text) not in KINDS | OFFICES:
        is_a_person = len(between) == 2 and not all(is_ordinary(word.text) for word in between)
        is_a_name = all(word.tag == "NNP" for word in between) and mention.label not in FIGURES
        return mention.removal(mention.phrase) if is_a_person and is_a_name else None
    if owned.tag != "NN":
        return None
    if mention.label in FIGURES:
        is_the_same = is_on_the_calendar(mention)
    else:
        is_the_same = not mention.follows_a_name and mention.is_known_as_the(owned.text)
    return mention.removal(mention.phrase, "the") if is_the_same else None


def _by_its_kind(mention: Mention) -> Edit | None:
    """Calls a body by what it is, as the source does: "Kelby Crown Court" is "the court"."""
    entity, kind = mention.verdict.entity, mention.word.text.lower()
    is_a_kind = key_of(kind) in _BARE_KINDS and kind != entity.text.lower()
    if not is_a_kind or mention.label == "PERSON" or mention.comes_twice(mention.word):
        return None
    is_whole = mention.phrase[1] <= entity.end or mention.word.relation == "poss"
    source = mention.source
    names_another = any(map(source.has_name_before, source.places(key_of(kind))))
    if (
        names_another
        or not is_whole
        or not mention.is_known_as_the(kind)
        or mention.word.relation in _MODIFIERS
    ):
        return None
    start = min(mention.phrase[0], entity.start)
    is_bare = mention.sentence[start : entity.start].lower() in ("", "the ")
    if not is_bare or mention.sentence.startswith(" (", entity.end):
        return None
    return Edit(start, mention.bare_end, f"the {kind}", "generalised", mention.verdict)


_RULES = (
    _aside,
    _after_a_role,
    _in_a_title,
    _modifier,
    count,
    sum_of_money,
    _owner,
    penalty,
    age_at_death,
    price,
    interval,
    length_of_time,
    adverbial,
    _by_its_kind,
)
