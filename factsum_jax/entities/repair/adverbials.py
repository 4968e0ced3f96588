"""Takes out a phrase that says where, when or by how much an event happened."""

import re

from factsum_jax.entities.repair.edit import Edit
from factsum_jax.entities.repair.mention import Mention
from factsum_jax.entities.repair.monotonicity import (
    STATISTIC,
    is_a_setting,
    is_an_event,
    kind_of,
    subject_of,
)
from factsum_jax.entities.strict.lexicon import word_set
from factsum_jax.entities.types import DATES, FIGURES, NUMBERS

_WHERE = word_set("in at near off outside")
_OF_A_THING = word_set("from over against by with")  # As in "a win over Leeds".
# With a name, these make a place: "the Govan area", "the south of Peru".
_AREAS = word_set(
    """area region district county province state city town village island resort port north south
    east west coast street streets road motorway centre"""
)
_CALENDAR = re.compile(
    r"(?:(?:last|next|early|late) )?(?:(?:\d\d? )?[A-Z][a-z]+(?<!days)(?: \d+)?"
    r"(?: morning| afternoon| evening| night)?(?:['’]s)?|\d{4})"
)
_SCORE = re.compile(r"\d+[-–]\d+")
_RESULTS = word_set("won win winning lost losing drew beat beaten beating defeated thrashed")
_PENALTY = re.compile(r"\b(?:(?:jailed|imprisoned|sidelined) (for )|fined ())\Z")
_DIED_AGED = re.compile(r"\b(?:died|passed away)(,? (?:aged|at the age of) \d+)\Z")
_ROAD = re.compile(r".*\b(?:[AM]\d+|Road|Street|Lane|Avenue)")
# Keep these verbs' dates: "will close" alone sounds permanent.
_LASTS = re.compile(r"\b(?:will|to) (?:be )?(?:clos|shut|open|suspend)")
# With these verbs, keep a named subject's place: "Acme closed in Peru" is not "Acme closed".
_HOLDS_OF_A_BRANCH = re.compile(r"(?:clos|shut|fold|collaps|launch|(?:re)?open|shr[aiu]nk)\w*")
# These words lose or change their meaning without the phrase that follows them.
_NEED_A_PHRASE = re.compile(
    r"""is|are|was|were|be|been|being|had|based|lived?|living|located|situated|stay\w*|remain\w*|put
    |placed?|keep\w*|kept|set|lies|part|involved|interest\w*|invest\w*|look\w*|aim\w*|born|grew
    |grown|raised|t[ao]k\w+|took|arriv\w+|appear\w*|start\w*|beg[aiu]n\w*|dating|scheduled|due
    |believ\w+|speciali[sz]\w+|settl\w+|work\w*|serv\w+|spent|left|fired|resulted|one|role
    |invol\w+|includ\w+|us(?:e|ed|ing)|publish\w+|s[ae]t|stood|go|goes|going|gone|went|came|come""",
    re.X,
)


def is_on_the_calendar(mention: Mention) -> bool:
    """Says whether a figure is a day, a month or a year, not a duration or a frequency."""
    return mention.label in DATES and _CALENDAR.fullmatch(mention.verdict.entity.text) is not None


def penalty(mention: Mention) -> Edit | None:
    """Edits "jailed for a year" to "jailed", and "fined £50" to "fined"."""
    entity = mention.verdict.entity
    found = _PENALTY.search(mention.sentence, 0, entity.start)
    if not found or mention.label not in ("DATE", "MONEY") or not _ends_at(mention, entity.end):
        return None
    span, verb = (found.start(found.lastindex or 0), entity.end), len(mention.earlier) - 1
    is_safe = mention.may_lose(span, verb - bool(found[1]), found.start())
    return mention.removal(span) if is_safe else None


def age_at_death(mention: Mention) -> Edit | None:
    """Edits "has died aged 80" to "has died"."""
    entity = mention.verdict.entity
    found = _DIED_AGED.search(mention.sentence, 0, entity.end)
    rest = re.match(r"[.,]|\Z| after| following", mention.sentence[entity.end :])
    if not (found and rest):
        return None
    verb = next(at for at, word in enumerate(mention.parse.words) if word.end > found.start())
    span = found.start(1), entity.end + (found[1][0] == rest[0] == ",")
    is_safe = mention.may_lose(span, verb, span[0])
    return Edit(*span, "", "removed", mention.verdict) if is_safe else None


def interval(mention: Mention) -> Edit | None:
    """Edits "died two weeks after a fall" to "died after a fall"."""
    parse, following, word = mention.parse, mention.following, mention.word
    if mention.label not in DATES or word.relation != "npadvmod" or not following:
        return None
    is_a_length = word.text.removesuffix("s") in ("minute", "hour", "day", "week", "month")
    if not is_a_length or following.text != "after":
        return None
    first = parse.phrase(mention.root)[0]
    if not first or parse.words[first - 1].tag in ("IN", "RP", "TO", "RB"):
        return None  # As in "cut by a month after an appeal".
    verb = word.head if mention.head != following else following.head
    verb = parse.words[verb].head if parse.words[verb].start > following.start else verb
    is_safe = parse.words[verb].tag in ("VBD", "VBN") and is_an_event(parse, verb)
    is_safe = is_safe and mention.may_lose(mention.phrase, verb, word.start)
    return mention.removal(mention.phrase) if is_safe else None


def adverbial(mention: Mention) -> Edit | None:
    """Edits "a fire in Leeds" to "a fire", and "won 2-0 on Friday" to "won"."""
    parse, at = mention.parse, _place_around(mention)
    word, head = parse.words[at], parse.words[parse.words[at].head]
    is_in_a_phrase = word.relation == "pobj" and head.relation == "prep"
    if not (is_in_a_phrase or word.relation == "npadvmod"):
        return None
    top = word.head if is_in_a_phrase or head.text == "ago" else at
    described, phrase = parse.words[top].head, parse.phrase(top)
    # End the span before any later phrase, such as "in Kent" after "at Dover".
    last = max(at, mention.root, *(c for c in parse.children(at, "appos") if c == at + 2), top)
    last = phrase[-1] if at != mention.root else last
    span = parse.words[phrase[0]].start, max(parse.words[last].end, mention.verdict.entity.end)
    inside = (parse.words[each] for each in phrase if parse.words[each].start < span[1])
    has_a_clause = any(word.tag[:2] in ("VB", "CC", "PO") for word in inside)
    is_qualified = is_in_a_phrase and phrase[0] != top  # As in "once in Leeds".
    if (
        has_a_clause
        or is_qualified
        or not _ends_at(mention, span[1])
        or not _is_incidental(mention, top)
    ):
        return None
    until = None if parse.words[described].tag.startswith("VB") else span[0]
    return mention.removal(span) if mention.may_lose(span, described, until) else None


def _place_around(mention: Mention) -> int:
    """Returns the head of the place that a name is part of, or else the name's head."""
    words, at = mention.parse.words, mention.root
    if mention.label in FIGURES:
        return at
    if words[at].relation in ("compound", "amod", "nmod"):
        at = words[at].head
        return at if words[at].text in _AREAS or words[at].tag == "NNP" else mention.root
    above = words[words[at].head]
    return above.head if above.text == "of" and words[above.head].text in _AREAS else at


def _ends_at(mention: Mention, end: int) -> bool:
    """Says whether a phrase surely ends at `end`, even if the parse is wrong."""
    rest = mention.sentence[end:]
    if _SCORE.fullmatch(mention.verdict.entity.text) and rest.startswith(" to "):
        return True
    if re.match(r",? (?:of|or|and|to|ending|where|which|that)\b|,? [A-Z(\d]|, who| \w+ing\b", rest):
        return re.match(", [A-Z]", rest) is not None and len(mention.earlier) == 1
    following = next((word for word in mention.parse.words if word.start >= end), None)
    return following is None or following.tag.startswith(("IN", "VB", "MD", ".", ",", "W", "-R"))


def _is_incidental(mention: Mention, top: int) -> bool:
    """Says whether the phrase that `top` heads is only a detail, as in "hurt on Friday"."""
    parse, label = mention.parse, mention.label
    word = parse.words[described := parse.words[top].head]
    opener = parse.words[top].text.lower() if top != mention.root else ""
    before = parse.words[first - 1] if (first := parse.phrase(top)[0]) else word
    if any(_NEED_A_PHRASE.fullmatch(each.text.lower()) for each in (word, before)):
        return False
    if (
        mention.comes_twice(word)
        or _is_contrasted(mention, top)
        or before.tag in ("RP", "IN", "CC")
    ):
        return False
    if is_of_a_verb := word.tag.startswith("VB"):
        has_subject = any(parse.words[at].tag[:2] == "NN" for at in parse.children(described))
        is_all_its_clause = (
            word.relation in ("relcl", "acl", "xcomp") and word == before and not has_subject
        )
        if is_all_its_clause or not is_an_event(parse, described):
            return False
    elif not word.tag.startswith("NN"):
        return False
    kind = "" if is_of_a_verb else kind_of(parse, described)
    if label not in FIGURES:
        if opener in _OF_A_THING:
            is_a_transfer = opener == "from" and word.text in ("signed", "sign", "signing")
            return is_a_transfer or (kind == "indefinite" and word == before and word.tag == "NN")
        is_where = opener in _WHERE or (opener == "on" and _is_a_surface(mention))
        return is_where and (opener, label) != ("at", "PERSON") and _only_locates(mention, top)
    if is_on_the_calendar(mention) or opener == "ago":
        is_of_one = kind != "general" and (is_of_a_verb or not STATISTIC.search(mention.sentence))
        is_when = opener in ("", "in", "on", "ago") and not _LASTS.search(mention.sentence)
        return is_of_one and is_when
    is_a_score = _SCORE.fullmatch(mention.verdict.entity.text) is not None
    is_a_margin = label in NUMBERS and opener == "by" and is_of_a_verb
    return is_a_margin or (not opener and is_a_score and word.text in _RESULTS)


def _is_a_surface(mention: Mention) -> bool:
    """Says whether "on" gives a place, as in "on the M4" and "on the Kent coast"."""
    if (place := _place_around(mention)) == mention.root:
        return _ROAD.fullmatch(mention.verdict.entity.text) is not None
    return mention.parse.words[place].text in _AREAS


def _only_locates(mention: Mention, top: int) -> bool:
    """Says whether a place can be removed safely. It cannot from "Sales rose in Peru"."""
    parse, described = mention.parse, mention.parse.words[top].head
    if STATISTIC.search(mention.sentence):
        return False
    # Test the preceding noun too, in case the parser attached the phrase wrongly.
    for noun in {described, top - 1} if top else {described}:
        if parse.words[noun].tag.startswith("NN") and not _is_located(mention, noun):
            return False
    if not parse.words[described].tag.startswith("VB"):
        return True
    subject = subject_of(parse, described)
    if subject is None:
        return False
    if _HOLDS_OF_A_BRANCH.fullmatch(parse.words[described].text):
        return kind_of(parse, subject) == "indefinite"
    return kind_of(parse, subject) != "general"


def _is_located(mention: Mention, noun: int) -> bool:
    """Says whether a noun is one particular thing or a place, as in "at her home in Leeds"."""
    parse, word = mention.parse, mention.parse.words[noun]
    kind, above = kind_of(parse, noun), parse.words[word.head]
    is_a_place = word.relation == "pobj" and above.text in {*_WHERE, "on", "into"}
    if kind == "definite":
        return is_a_place or mention.is_known_as_the(word.text)
    return kind != "general" or is_a_setting(parse, noun) or (is_a_place and word.tag == "NNPS")


def _is_contrasted(mention: Mention, top: int) -> bool:
    """Says whether a phrase has a twin, as in "She won in Oslo and lost in Rome"."""
    parse = mention.parse
    word = parse.words[described := parse.words[top].head]
    others = [word.head] if word.relation == "conj" else parse.children(described, "conj")
    twins = (parse.words[at] for other in others for at in parse.children(other, "prep"))
    return any(twin.text == parse.words[top].text for twin in twins)
