"""Takes the number out of an amount: "two men" becomes "men", and "£500" "money"."""

import re

from factsum_jax.entities.repair.edit import Edit
from factsum_jax.entities.repair.mention import Mention
from factsum_jax.entities.repair.monotonicity import STATISTIC, has_operator, is_an_event, is_past
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict.lexicon import word_set

# These nouns lose or change their meaning without a number.
_MEASURES = word_set(
    """second minute hour day night week month year decade time point goal shot run wicket set place
    game match matche metre mile feet inche acre tonne pound dollar euro cent degree percent third
    quarter tablet capsule pill dose unit puff drop"""
)
_MANY = re.compile(r"(?i)(?:(?:tens|hundreds) of )?(?:dozens|hundreds|thousands)")
_ROUGHLY = r"(?i)(?:(?:more than|at least|about|around|almost|nearly|over) )?"
_COUNT = re.compile(rf"{_ROUGHLY}[\w,.-]+(?: million)?")
_SUM = re.compile(rf"{_ROUGHLY}\w{{0,2}}[£$€]\S+(?: [mb]illion)?")
_SEVERAL = re.compile(rf"{_ROUGHLY}(?!two|2 |one|1 |1\.)[\w,-]+ (days|weeks|months|years|decades)")
_PEOPLE = word_set("people men women boys girls children teenagers")
_FATES = word_set("death deaths murder murders killing memory families relatives widows list group")
_TAKES_MONEY = re.compile(
    r"donat\w+|steal\w*|stolen?|receiv\w+|spen[dt]\w*|invest\w*|rais\w+|ow(?:ed|ing)"
)
_COMES_TO = re.compile(r"(?:reach|exceed|surpass|pass|top|total|number|approach|near|hit)\w*")
_PRICED = re.compile(
    r"(?:(?:bought|sold)(?: by [\w ]+)?( for )|\b[Aa] (?:reward|grant|fine|donation|fee)( of )"
    r"|(?<=s)( worth | valued at )(?:an estimated |up to )?)\Z"
)


def count(mention: Mention) -> Edit | None:
    """Edits "two men were hurt" to "men were hurt", and "the two men" to "the men"."""
    parse, entity, at = mention.parse, mention.verdict.entity, mention.word.head
    (start, end), top = mention.phrase, at
    if _MANY.fullmatch(entity.text) and mention.sentence.startswith(" of ", entity.end):
        at = next(iter(parse.children(mention.root + 1, "pobj")), mention.root)
        top, end = mention.root, entity.end + len(" of")
        is_a_count = start == entity.start and not parse.children(at, "det", "poss")
    else:
        is_a_count = mention.word.relation == "nummod" and mention.label == "CARDINAL"
        is_a_count &= end <= entity.end and bool(_COUNT.fullmatch(mention.sentence, start, end))
    if not is_a_count or _needs_its_number(mention, at):
        return None
    if re.search(r"\b(?:dead|alive|free|open) \Z", mention.sentence[:start]):
        return None  # "Shot dead three people" is not "shot dead people".
    before = [parse.words[each] for each in parse.phrase(top) if parse.words[each].end <= start]
    if before:  # "The two men" are "the men", but "the two oldest men" are not "the oldest men".
        is_known = before[-1].text.lower() == "the" or before[-1].tag in ("POS", "PRP$")
        modifiers = (parse.words[each] for each in parse.phrase(at) if each < at)
        is_safe = is_known and not has_operator(mention.sentence, modifiers)
    else:
        is_safe = _means_some(mention, top, at) and mention.may_lose((start, end), top)
    return mention.removal((start, end)) if is_safe else None


def _needs_its_number(mention: Mention, at: int) -> bool:
    """Says whether a noun is a measure, or a later number needs it, as in "and five fled"."""
    parse, noun = mention.parse, mention.parse.words[at]
    if noun.tag not in ("NNS", "NNPS") or is_stop_word(noun.text) or mention.comes_twice(noun):
        return True
    leans = any(
        word.text in ("others", "more")
        or (word.tag == "CD" and word.relation.startswith(("nsubj", "conj", "appos")))
        for word in parse.words[at:]
    )
    return leans or bool(parse.children(at, "conj")) or noun.text.removesuffix("s") in _MEASURES


def _means_some(mention: Mention, top: int, at: int) -> bool:
    """Says whether a bare plural here would mean "some". In "MPs voted no" it means all."""
    parse, word = mention.parse, mention.parse.words[top]
    head = parse.words[word.head]
    if word.relation == "pobj":
        is_of_a_fate = head.text == "of" and parse.words[head.head].text in _FATES
        return is_of_a_fate or head.text in ("with", "at", "on")
    if head.text in ("was", "were", "been", "had") or STATISTIC.fullmatch(head.text):
        return False
    if not word.relation.startswith("nsubj"):
        return word.relation == "dobj" and not _COMES_TO.fullmatch(head.text)
    is_perfect = any(parse.words[each].text == "have" for each in parse.children(word.head, "aux"))
    is_of_a_place = any(parse.words[each].text == "in" for each in parse.children(at, "prep"))
    befalls = word.relation == "nsubjpass" or parse.words[at].text in _PEOPLE
    return befalls and not is_of_a_place and (is_perfect or is_past(parse, word.head))


def sum_of_money(mention: Mention) -> Edit | None:
    """Edits "stole £500" to "stole money", and "won £1m of funding" to "won funding"."""
    entity, word, words = mention.verdict.entity, mention.word, mention.parse.words
    start = min(mention.phrase[0], entity.start)
    if word.relation != "dobj" or not _SUM.fullmatch(mention.sentence, start, entity.end):
        return None
    if not mention.may_lose((start, entity.end), mention.root):
        return None
    link = "(?:of|in)" if mention.head.text.startswith("receiv") else "of"
    if of := re.compile(rf"(?: worth)? {link}(?= )").match(mention.sentence, entity.end):
        is_bare = any(w.start == of.end() + 1 and w.tag in ("NN", "NNS") for w in words)
        is_got = re.fullmatch(r"secur\w+|won|seiz\w+", mention.head.text)
        is_got = is_got or _TAKES_MONEY.fullmatch(mention.head.text)
        return mention.removal((start, of.end())) if is_bare and is_got else None
    goes_on = re.match(r"[.,]?\Z| (?:to|from|by|on|for|after|in) ", mention.sentence[entity.end :])
    if not (goes_on and _TAKES_MONEY.fullmatch(mention.head.text)):
        return None
    return Edit(start, entity.end, "money", "generalised", mention.verdict)


def price(mention: Mention) -> Edit | None:
    """Edits "sold for £500" to "sold", and "a reward of £500" to "a reward"."""
    entity = mention.verdict.entity
    found = _PRICED.search(mention.sentence, 0, entity.start)
    ends = re.match(
        r"\.?\Z| (?:by|at|in|ha[sv]e?|w(?:as|ere)) (?!\w+ (?:year|month))",
        mention.sentence[entity.end :],
    )
    if not (found and ends and _SUM.fullmatch(entity.text)):
        return None
    span = found.start(found.lastindex or 0) + 1, entity.end
    at = next(at for at, word in enumerate(mention.parse.words) if word.end > found.start())
    is_of_an_event = not found[3] or re.search(
        r" (?:seized|stolen|found)\b", mention.sentence[span[1] :]
    )
    return mention.removal(span) if is_of_an_event and mention.may_lose(span, at) else None


def length_of_time(mention: Mention) -> Edit | None:
    """Edits "after 13 years in jail" to "after years in jail"."""
    entity, word = mention.verdict.entity, mention.word
    start = min(mention.phrase[0], entity.start)
    if not (found := _SEVERAL.fullmatch(mention.sentence, start, entity.end)):
        return None
    before, after = mention.sentence[:start].lower(), mention.sentence[entity.end :]
    has_passed = before.endswith("after ") and re.match(r" (?:in|of|\w+ing) ", after)
    has_lasted = before.endswith(" for ") and re.match(r"\.?\Z| (?:in|with|after|on|\w+s) ", after)
    is_a_gap = word.relation == "npadvmod" and re.match(r" (?:ago|after)\b", after)
    parse, verb = mention.parse, mention.root
    while parse.words[verb].tag[:2] != "VB" and not parse.is_root(verb):
        verb = parse.words[verb].head
    is_safe = (has_passed or has_lasted or is_a_gap) and parse.words[verb].tag in ("VBD", "VBN")
    is_safe = is_safe and is_an_event(parse, verb) and mention.may_lose((start, entity.end), verb)
    return Edit(start, entity.end, found[1], "generalised", mention.verdict) if is_safe else None
