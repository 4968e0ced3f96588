"""Takes an unsupported entity out of an English sentence, where its parse says that it can go.

Each rule returns an edit, or None if it does not apply. Relations have the names that spaCy's
English pipelines give them. A subject or an object is never removed, and nor is an attribution,
which would turn a claim into a fact.
"""

import re

from factsum_jax.entities.dictionary import is_ordinary, is_proper
from factsum_jax.entities.recognisers.parse import Parse
from factsum_jax.entities.repair.edit import Edit
from factsum_jax.entities.repair.mention import Mention
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict.lexicon import CLUBS, KINDS, OFFICES, TITLES, word_set
from factsum_jax.entities.strict.words import key_of, read
from factsum_jax.entities.support import Verdict
from factsum_jax.entities.types import DATES, FIGURES, NUMBERS

_MODIFIERS = ("compound", "nmod", "amod", "nummod")
_CLAUSES = ("ROOT", "ccomp", "advcl", "acl", "relcl", "prep", "punct")
_SCORE = re.compile(r"\d+[-–]\d+")
_WHERE = word_set("in at near across off outside")
_AFTER_A_NOUN = word_set("over against from")  # As in "a win over Leeds".
_NOUNS = ("pobj", "dobj", "nsubj", "nsubjpass", "attr")
_WHEN = word_set("in on at since during")
# These words say nothing, or something else, without the phrase that follows them.
_NEED_THEIR_PHRASE = word_set(
    """is are was were be been being based live lives lived living located situated stay stays
    stayed remain remains remained put placed keep keeps keeping kept set held lies part place
    involved interested interest invest look looks looked looking aimed born last lasted take
    takes took one most all some many much rest kind type number north south east west arrive
    arrives arrived appear appears appeared ending ended starting beginning dating scheduled due
    believe believes believed banned legal illegal allowed available specialise specialises
    specialised specialize specializes specialized"""
)
# These say nothing without their number.
_MEASURES = word_set(
    """seconds minutes hours days weeks months years decades times points goals shots runs wickets
    games matches metres miles feet inches acres tonnes pounds dollars euros cents degrees
    tablets capsules pills doses units puffs drops"""
)
_NUMBERED = word_set("type stage grade phase class level category tier group number")  # "Type 2".
# An owner before one of these is part of a name, as in "Crohn's colitis".
_NAMED_AFTER = re.compile(
    r"(?i)disease|syndrome|palsy|dementia|\w+(?:itis|oma|osis|emia)|sign|law|theorem|day"
)
_AMOUNT = re.compile(r"(?i)an? |.*s['’]?$(?<!['’]s)")
_HABIT = re.compile(r"(?i)(?:\w+day|weekend)s")  # "Closed on Sundays" is not "closed".
_NAMING = word_set("name named call called")  # As in "named their son Tom".
_SENTENCED = word_set("jailed sentenced banned suspended imprisoned")  # "For a year" can go here.
_PLURALS = ("s", "men", "people", "children", "police", "staff")
_BARE_KINDS = (
    KINDS
    - CLUBS
    - word_set("kingdom nation republic sea state street house office police county bank")
)


def without(sentence: str, parse: Parse, verdict: Verdict, source: str) -> Edit | None:
    """Returns an edit that says the same with less detail, if a rule finds one."""
    entity = verdict.entity
    if (root := parse.root_of((entity.start, entity.end))) is None or parse.is_root(root):
        return None
    mention = Mention(sentence, parse, verdict, root)
    if parse.children(root, "conj", "cc") or mention.word.relation == "conj":
        return None
    rules = _aside, _after_a_role, _modifier, _owner, _adverbial
    edits = (edit for rule in rules if (edit := rule(mention)))
    return next(edits, None) or _by_its_kind(mention, source)


def _aside(mention: Mention) -> Edit | None:
    """Removes what stands between brackets or commas, as in "The coach, Ann Lee, said"."""
    start, end = mention.verdict.entity[2:]
    before, after = mention.sentence[:start], mention.sentence[end:]
    if before.endswith("(") and after.startswith(")"):
        return mention.removal((start - 1, end + 1))
    is_set_off = before.endswith(", ") and after[:1] in (",", ".", "")
    if not is_set_off or mention.word.relation not in ("appos", "npadvmod"):
        return None
    ends_a_clause = re.match(r",? (?:\w+ ){0,3}(?:says?|said|told|heard|confirmed)\b", after[1:])
    needs_comma = re.match(r", \d+,", after) or (ends_a_clause and mention.head.relation == "pobj")
    takes_comma = after.startswith(",") and not needs_comma
    return Edit(start - 2, end + takes_comma, "", "removed", mention.verdict)


def _after_a_role(mention: Mention) -> Edit | None:
    """Leaves a person's role to stand for them: "Leeds striker Ann Lee" is "the Leeds striker"."""
    parse, entity, earlier = mention.parse, mention.verdict.entity, mention.earlier
    earlier = earlier[:-1] if earlier and earlier[-1].text in ("Sir", "Dame") else earlier
    if mention.label != "PERSON" or not earlier:
        return None
    if mention.comes_twice(earlier[-1]) or any(word.text in _NAMING for word in earlier[-3:]):
        return None
    role, at = earlier[-1], len(earlier) - 1
    is_described = role.text.islower() and key_of(role.text) not in TITLES
    if not (is_described or key_of(role.text) in OFFICES) or is_stop_word(role.text):
        return None
    if mention.word.relation == "appos" and mention.word.head == at:
        first = parse.phrase(at)[0]
    elif role.relation in ("compound", "nmod") and role.head == mention.root:
        first = parse.phrase(mention.root)[0]
    else:
        return None
    is_determined = any(word.relation in ("det", "poss") for word in earlier[first:])
    if is_determined or (first and earlier[first - 1].text == "and"):
        return Edit(role.end, mention.bare_end, "", "removed", mention.verdict)
    opener = earlier[first]
    described = mention.sentence[opener.start : role.end]
    is_a_word = is_ordinary(opener.text) and not is_proper(opener.text)
    opens_a_name = first < at and earlier[first + 1].text.istitle() and opener.relation != "amod"
    if first == 0 and is_a_word and not opens_a_name:
        described = described[0].lower() + described[1:]
    possessive = mention.sentence[mention.bare_end : entity.end]
    return mention.removal((opener.start, entity.end), f"the {described}{possessive}")


def _modifier(mention: Mention) -> Edit | None:
    """Removes what only describes a noun: "a Kent farm" is "a farm", and "a 2-0 win" "a win"."""
    parse, word, noun, following = mention.parse, mention.word, mention.head, mention.following
    if word.relation not in _MODIFIERS or following is None or noun.start < following.start:
        return None
    is_a_score = following.text[:1].isdigit() and not following.text.isdigit()
    goes_on = following.text[:1].islower() or (is_a_score and noun.text.islower())
    if not goes_on or is_stop_word(following.text) or mention.label == "ORDINAL":
        return None  # A capital may go on with the same name.
    if mention.is_limited(word.head) or mention.comes_twice(noun):
        return None
    if re.search(r"[A-Z]\w* to$", " ".join(w.text for w in mention.earlier[-2:])):
        return None
    is_determined = bool(parse.children(word.head, "det", "poss"))
    is_a_role = noun.relation in _MODIFIERS or bool(parse.children(word.head, "appos"))
    if not (is_determined or noun.text.endswith(_PLURALS) or is_a_role):
        return None  # The noun cannot stand alone, as in "5 mg" or "Conwy county".
    is_a_number = (
        mention.verdict.entity.text.replace(",", "").isalnum() or word.relation == "nummod"
    )
    if mention.label in FIGURES and is_a_number and not _is_a_loose_count(mention):
        return None
    start, end = mention.phrase
    terms = re.search(r"\bon an? $", mention.sentence[:start])
    if (
        terms
        and mention.label in DATES
        and noun == following
        and parse.phrase(word.head)[-1] == word.head
    ):
        return mention.removal((terms.start(), noun.end))  # "On a deal" would say nothing.
    article = re.match(
        r"(?i)(the|an?) ", mention.sentence[min(start, mention.verdict.entity.start) :]
    )
    return mention.removal((start, end), article[1] if article else "")


def _is_a_loose_count(mention: Mention) -> bool:
    """Says whether a figure before a noun can go, as in "Two men were hurt" and "a 3-1 win"."""
    noun, is_a_share = mention.head, re.search(" (?:of|in) ", mention.verdict.entity.text)
    if is_a_share or any(word.text.lower() in _NUMBERED for word in mention.earlier[-1:]):
        return False
    if noun.text.lower() in _MEASURES or mention.parse.children(mention.word.head, "conj"):
        return False
    if noun.text.endswith(_PLURALS):
        return noun.relation in ("nsubj", "nsubjpass", "dobj") and not is_stop_word(noun.text)
    has_article = bool(mention.parse.children(mention.word.head, "det", "poss"))
    return has_article and not mention.verdict.entity.text.isalpha()


def _owner(mention: Mention) -> Edit | None:
    """Removes a possessive: "Peru's Ann Lee" is "Ann Lee", and "Peru's coast" is "the coast"."""
    owned = mention.head
    if mention.word.relation != "poss" or _NAMED_AFTER.fullmatch(owned.text):
        return None
    if mention.is_limited(mention.word.head) or mention.comes_twice(owned):
        return None
    if mention.label in FIGURES and _AMOUNT.match(mention.verdict.entity.text):
        return None  # "Two years' probation" is not "the probation".
    is_a_name = owned.text[:1].isupper() and key_of(owned.text) not in KINDS | OFFICES
    if mention.label == "PERSON" and not is_a_name:
        return None  # "Lee's mother" is not "the mother".
    return mention.removal(mention.phrase, "" if is_a_name else "the")


def _adverbial(mention: Mention) -> Edit | None:
    """Removes a phrase that says where, when or by how much: "a fire in Leeds" is "a fire"."""
    parse, word, label, following = mention.parse, mention.word, mention.label, mention.following
    governor = mention.head.head if word.relation == "pobj" else word.head
    verb = parse.words[governor]
    is_a_penalty = label in DATES and verb.text in _SENTENCED
    if mention.is_limited(governor, verb if is_a_penalty else None) or _is_contrasted(mention):
        return None
    if mention.comes_twice(verb) or (label in DATES and _HABIT.fullmatch(word.text)):
        return None
    if following and following.relation not in _CLAUSES and not is_stop_word(following.text):
        return None  # The entity may describe that word, whatever the parser says.
    if word.relation == "npadvmod" and (
        label in DATES or _SCORE.fullmatch(mention.verdict.entity.text)
    ):
        is_of_a_verb = mention.head.relation in _CLAUSES[:3] and mention.head.text != "aged"
        is_needed = not is_of_a_verb or mention.head.text.lower() in _NEED_THEIR_PHRASE
        return None if is_needed else mention.removal(mention.phrase)
    if label == "MONEY" and mention.earlier and mention.earlier[-1].text == "fined":
        return mention.removal(mention.phrase)
    if word.relation != "pobj" or mention.head.relation != "prep":
        return None
    fitting = _WHEN if label in DATES else {"by"} if label in NUMBERS else _WHERE
    if label not in FIGURES and verb.relation in _NOUNS:
        fitting = fitting | _AFTER_A_NOUN
    determiners = (parse.words[at].text.lower() for at in parse.children(governor, "det"))
    if label not in FIGURES and "the" in determiners and verb.text.islower():
        fitting = fitting | {"of"}
    is_all_its_clause = verb.relation == "relcl" and verb == mention.earlier[-2:][0]
    is_needed = verb.text.lower() in _NEED_THEIR_PHRASE or (is_all_its_clause and label in DATES)
    if verb.relation == "attr" and not parse.children(verb.head, "expl"):
        is_needed = True  # What "is a crime in Peru" need not be a crime elsewhere.
    if [word.text for word in mention.earlier[-2:]] == ["up", "in"] and label not in DATES:
        is_needed = True  # As in "grew up in Lima".
    if is_a_penalty:
        fitting, is_needed = {"for"}, False
    if mention.head.text.lower() not in fitting or is_needed:
        return None
    has_more = parse.children(mention.root, "relcl", "acl", "appos", "case")
    has_more += parse.children(word.head, "cc", "conj")
    if has_more or verb.relation == "prep":
        return None
    goes_on = ("of", "or", "ending", *["to"] * (label in DATES or mention.head.text == "from"))
    if following and following.text in goes_on:
        return None  # As in "for the three months to June".
    start = parse.span(parse.phrase(word.head))[0]
    return mention.removal((start, mention.verdict.entity.end))


def _is_contrasted(mention: Mention) -> bool:
    """Says whether a phrase has a twin, as in "Sales rose in Europe and fell in Asia"."""
    parse, preposition = mention.parse, mention.head
    verb = parse.words[preposition.head]
    others = [verb.head] if verb.relation == "conj" else parse.children(preposition.head, "conj")
    twins = (parse.words[at] for other in others for at in parse.children(other, "prep"))
    return any(twin.text == preposition.text for twin in twins)


def _by_its_kind(mention: Mention, source: str) -> Edit | None:
    """Calls a body by what it is, if the source does: "Kelby Crown Court" is "the court"."""
    entity, kind = mention.verdict.entity, mention.word.text.lower()
    is_a_kind = key_of(kind) in _BARE_KINDS and kind != entity.text.lower()
    is_a_kind = is_a_kind and not mention.comes_twice(mention.word)  # Else which is meant?
    if not is_a_kind or mention.label == "PERSON" or key_of(kind) not in read(source):
        return None
    needs_article = entity.text.lower().startswith("the ")
    if mention.word.relation not in _MODIFIERS and not needs_article:
        needs_article = mention.phrase[0] >= entity.start
        if not needs_article and not mention.parse.children(mention.root, "det", "poss"):
            return None
    new = f"the {kind}" if needs_article else kind
    return Edit(entity.start, mention.bare_end, new, "generalised", mention.verdict)
