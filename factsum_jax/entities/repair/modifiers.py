"""Takes out a name or a figure that describes a noun, or that owns it."""

import re

from factsum_jax.entities.dictionary import is_ordinary
from factsum_jax.entities.repair.adverbials import is_on_the_calendar
from factsum_jax.entities.repair.edit import Edit
from factsum_jax.entities.repair.mention import Mention
from factsum_jax.entities.repair.monotonicity import has_operator, kind_of
from factsum_jax.entities.strict.lexicon import CLUBS, KINDS, OFFICES, word_set
from factsum_jax.entities.strict.words import key_of
from factsum_jax.entities.types import FIGURES, MISSED

_MODIFIERS = ("compound", "nmod", "amod", "nummod")
_AMOUNTS = word_set(
    """dose share stake majority limit cap minimum maximum threshold chance worth rate target day
    week month year period basis level range"""
)
BODIES = word_set("club side firm company giant maker carmaker retailer charity capital bank")
# These need their modifier before a name: "Kent man Lee" cannot become "Man Lee".
NO_TITLES = BODIES | word_set("man woman boy girl native international target outfit team number")
_ROUGHLY_A = re.compile(r"\b(?:about|around|nearly|almost|roughly|approximately|than) an? \Z")
# With a name, these make fixed terms: a Komodo dragon, a Trojan horse, a Venetian blind.
_MAKE_A_TERM = word_set(
    """dragon devil shepherd terrier retriever pig horse lion tiger wolf bull cocktail roulette kiss
    blind window horn toast delight measles fly trap wall salute standoff wave chair nut egg"""
)
_EXTENTS = word_set("long old strong high wide deep tall")
MEASURED = re.compile(r"\S+-\S+(?: day| week| month| year)?|\w{0,2}[£$€]\S+(?: \w+illion)?|\S+%")
_BARE_KINDS = (
    KINDS
    - CLUBS
    - word_set("kingdom nation republic sea state street house office police county bank union")
)


def modifier(mention: Mention) -> Edit | None:
    """Edits "a Kent farm" to "a farm", and "a 2-0 win" to "a win"."""
    parse, entity, following = mention.parse, mention.verdict.entity, mention.following
    if mention.word.relation not in _MODIFIERS or not following:
        return None
    noun = mention.word.head
    while parse.words[noun].relation in _MODIFIERS:
        noun = parse.words[noun].head
    word, (start, end) = parse.words[noun], mention.phrase
    if word.start < following.start or end > entity.end or mention.comes_twice(word):
        return None
    if not (_is_separable(mention) and _may_lose_modifier(mention, noun)):
        return None
    terms = re.search(r"\bon an? $", mention.sentence[:start])
    if terms and word == following and word.text in ("deal", "contract"):
        is_all = parse.phrase(noun)[-1] == noun  # "On a deal" would say nothing.
        return mention.removal((terms.start(), word.end)) if is_all else None
    article = re.match(r"(?i)(the|an?) ", mention.sentence[min(start, entity.start) :])
    return mention.removal((start, end), article[1] if article else "")


def _is_separable(mention: Mention) -> bool:
    """Says whether a modifier is separable, and not part of a longer name, term or amount."""
    entity, following = mention.verdict.entity, mention.following
    before = mention.earlier[-1:]
    if not following or not all(
        w.tag.startswith(("DT", "JJ", "PRP$", "POS", "IN", ",", "VB", "CD")) for w in before
    ):
        return False
    if [word.tag for word in mention.earlier[-2:]] == ["JJ", ","]:
        return False  # As in "a large, red pin".
    if mention.label in FIGURES and _ROUGHLY_A.search(mention.sentence, 0, entity.start):
        return False  # As in "about a two-inch gap".
    if mention.label == "ORDINAL":  # As in "the 15th anniversary".
        return following.text in ("anniversary", "birthday")
    if mention.label in FIGURES and not MEASURED.fullmatch(entity.text.lower()):
        return False
    if mention.label == MISSED and (mention.word.tag != "NNP" or is_ordinary(entity.text)):
        return False  # It may be half of a term, as in "Caesarean section".
    if mention.label not in FIGURES and key_of(following.text) in _MAKE_A_TERM:
        return False
    if following.text in _EXTENTS:
        return False
    if following.tag == "NNP":  # A proper noun may continue the same name.
        return mention.label in FIGURES or (
            mention.label == "NORP" and key_of(following.text) in OFFICES
        )
    is_a_noun = following.tag in ("NN", "NNS", "JJ") and following.text.islower()
    return is_a_noun and following.text not in _AMOUNTS


def _may_lose_modifier(mention: Mention, noun: int) -> bool:
    """Says whether the sentence stays true, and about the same thing, without the modifier."""
    parse, word = mention.parse, mention.parse.words[noun]
    within = (parse.words[at] for at in parse.phrase(noun) if at < noun)
    if has_operator(mention.sentence, within):
        return False
    kind = kind_of(parse, noun)
    if kind == "name":  # The noun is a name, so it identifies its referent without the modifier.
        is_generic = mention.label == "NORP" or mention.label in FIGURES
        has_a_title = not any(each.text in NO_TITLES for each in parse.words[mention.root : noun])
        return (
            is_generic
            and has_a_title
            and not parse.children(noun, "det")
            and key_of(word.text) not in KINDS
        )
    if kind == "definite":
        return mention.label in FIGURES or mention.is_known_as_the(word.text)
    return kind == "indefinite" and mention.may_lose(mention.phrase, noun, word.end)


def owner(mention: Mention) -> Edit | None:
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


def by_its_kind(mention: Mention) -> Edit | None:
    """Edits "Kelby Crown Court" to "the court", if the source uses that noun."""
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
