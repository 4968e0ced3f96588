"""Removes an aside, or one half of a role and a name such as "Leeds striker Ann Lee"."""

import re
from itertools import takewhile

from factsum_jax.entities.dictionary import is_ordinary, is_proper
from factsum_jax.entities.repair.edit import Edit
from factsum_jax.entities.repair.mention import Mention
from factsum_jax.entities.repair.modifiers import BODIES, MEASURED, NO_TITLES
from factsum_jax.entities.repair.monotonicity import has_operator, kind_of
from factsum_jax.entities.repair.shorten import NAMING
from factsum_jax.entities.strict.lexicon import OFFICES, TITLES
from factsum_jax.entities.strict.words import key_of
from factsum_jax.entities.types import FIGURES, MISSED


def aside(mention: Mention) -> Edit | None:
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
    is_inside = ends_a_clause and not head.relation.startswith("nsubj")
    needs_comma = is_inside or re.match(r", (?:\d+,|wh|of |from )", after)
    takes_comma = after.startswith(",") and not needs_comma
    return Edit(start - 2, end + takes_comma, "", "removed", mention.verdict)


def after_a_role(mention: Mention) -> Edit | None:
    """Edits "Leeds striker Ann Lee" to "the Leeds striker"."""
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
        (mention.label != "PERSON" and role.text not in BODIES)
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
        return None  # "A baby Jesus" does not mean "a baby".
    if any(word.relation in ("det", "poss") for word in earlier[first:]):
        return Edit(role.end, mention.bare_end, "", "removed", mention.verdict)
    opener = earlier[first]
    described = mention.sentence[opener.start : role.end]
    if opener.text.lower() == "fellow":
        return None
    if first == 0 and is_ordinary(opener.text):
        source = mention.source
        inside = (at for at in source.places(key_of(opener.text)) if source.continues(at))
        capitals = {source.is_capitalised(at) for at in inside}
        if True not in capitals and (opener.tag != "NNP" or first == at):
            described = described[0].lower() + described[1:]
        elif capitals != {True} and not is_proper(opener.text):
            # The right case is unknown: "the Arsenal striker" or "the veteran striker".
            return None
    possessive = mention.sentence[mention.bare_end : entity.end]
    return mention.removal((opener.start, entity.end), f"the {described}{possessive}")


def in_a_title(mention: Mention) -> Edit | None:
    """Edits "Leeds striker Ann Lee" to "Striker Ann Lee"."""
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
        or title[-1].text in NO_TITLES
    ):
        return None
    is_generic = mention.label == "NORP" or (
        mention.label in FIGURES and MEASURED.fullmatch(entity.text)
    )
    # In mid-sentence, keep a name: the title could seem to belong to an earlier name.
    if mention.earlier:
        opens = bool(is_generic) and mention.earlier[-1].tag in ("IN", ",", "VBZ", "VBD", "VBN")
    else:
        is_a_verb = any(words[word.head] == word for word in title)
        opens = not is_a_verb and (bool(is_generic) or mention.label not in FIGURES)
    return mention.removal(entity[2:]) if opens else None
