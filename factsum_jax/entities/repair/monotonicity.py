"""Says where a sentence stays true with less detail: in what logic calls upward-entailing places.

"A Kent farm has closed" entails "a farm has closed". "No Kent farm has closed", "Kent farms must
close" and "the biggest Kent farm has closed" entail nothing of the kind. Only structures that are
known to be safe are accepted, so an odd parse costs an edit and does not change a claim.
Relations and tags have the names that spaCy's English pipelines give them.
"""

import re
from collections.abc import Iterable
from typing import Literal

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.recognisers.parse import Parse, Word
from factsum_jax.entities.strict.lexicon import word_set

_OPERATORS = word_set(
    """no not n't n’t never none nor neither nobody nothing without few fewer less hardly barely
    scarcely rarely seldom only just sole all any anyone anything every everyone everybody each
    both most least except but unless if whether until than too enough same again still yet
    instead rather or either unable unlikely illegal impossible free record"""
)
# Words that negate or restrict their complement without a "not".
_DENYING = re.compile(
    r"""(?:den(?:y|ie|ial)|fail|refus|reject|ban|barr|prohibit|forb[aio]d|outlaw|prevent|stop|halt
    |block|avoid|escap|spar|miss|lack|doubt|disput|oppos|object|protest|cancel|scrap|abolish|axe?
    |abandon|suspend|withdr[ae]w|exclud|exempt|depriv|strip|acquit|clear|dismiss|rul|quit|ceas|end
    |limit|restrict|declin|delay|postpon|boycott|ignor|forg[eo]t
    |allow|permit|requir|legali[sz]|entitl|licen[cs]|authori[sz]|need|resist|disqualif|discourag
    )(?:[npl]?(?:e|es|s|ed|en|ing)|n|ure|ion|al)?""",
    re.X,
)
_AT_LEAST = re.compile(r"(?i)more than [\d£$€a-z]|at least|just (?:over|under)")
_REPORTING = re.compile(
    r"sa(?:ys?|id)|tells?|told|hear[ds]?|found|(?:confirm|report|reveal|claim|show|suggest)\w*"
    r"|announc\w+|admit\w*|(?:believ|insist|warn|argu)(?:e?s?|ed)|thinks?"
)
_PREPOSITIONS = word_set(
    """in on at near outside inside off into onto to by with of for after following during over from
    as about around along through across under between against out"""
)
_CLAUSES = word_set("relcl acl advcl ccomp parataxis")
_TRANSPARENT = word_set("nsubj nsubjpass dobj pobj agent pcomp relcl acl conj poss compound appos")
# As bare plurals, these mean "some" and not "all".
_AGENTS = word_set(
    """police detectives officers prosecutors officials authorities scientists researchers engineers
    archaeologists astronomers experts investigators campaigners firefighters rescuers troops"""
)
# Words that mark a statistic, whose place or date must be kept: it may not be true overall.
STATISTIC = re.compile(
    r"(?i)\b(?:ris(?:e|es|en|ing)|rose|fall(?:s|en|ing)|fell|(?:in|de)creas\w+|drop\w*|gr[oe]w\w*"
    r"|doubl\w+|halv\w+|rates?|numbers?|prices?|levels?|average|total|majority|shortage|cuts?"
    r"|economy|population|market|profits?|sales|revenues?|earnings|losses|ma[dk]\w+ an? loss)\b|%"
)

Kind = Literal["indefinite", "name", "definite", "general"]


def is_an_operator(sentence: str, word: Word) -> bool:
    """Says whether a word negates, quantifies, compares or sets a condition."""
    text = word.text.lower()
    if word.tag == "NNP" and word.start:
        return False
    if any(_AT_LEAST.match(sentence, at) for at in (word.start, word.start - 3, word.start - 5)):
        return False
    is_ordinal = re.fullmatch(r"first|second|third|last|next|\w+(?:[^r]th|\d[snr][td])", text)
    if word.tag in ("JJS", "RBS", "JJR", "RBR") or (is_ordinal and word.tag in ("JJ", "RB")):
        return not sentence.startswith(("-half", " half"), word.end)
    return text in _OPERATORS or (word.tag[:2] == "VB" and _DENYING.fullmatch(text) is not None)


def has_operator(sentence: str, words: Iterable[Word]) -> bool:
    return any(is_an_operator(sentence, word) for word in words)


def kind_of(parse: Parse, noun: int) -> Kind:
    """Says how a noun refers. A "general" one is bare or plural, and may mean all of its kind."""
    word = parse.words[noun]
    determiners = [parse.words[at].text.lower() for at in parse.children(noun, "det", "poss")]
    if determiners in (["a"], ["an"], ["some"], ["several"]):
        return "indefinite"
    if word.tag in ("NNP", "PRP", "WP", "WDT"):
        return "name"
    if not determiners:
        is_some = word.text.lower() in _AGENTS or parse.children(noun, "nummod")
        return "indefinite" if is_some else "general"
    return "definite" if word.tag == "NN" else "general"


def is_an_event(parse: Parse, verb: int) -> bool:
    """Says whether a clause tells of something that happens, and not of a rule or a state."""
    word = parse.words[verb]
    auxiliaries = [parse.words[at] for at in parse.children(verb, "aux", "auxpass")]
    if any(aux.tag == "MD" and aux.text not in ("will", "could") for aux in auxiliaries):
        return False
    if word.tag == "VBN" and [aux.tag for aux in auxiliaries] in (["VBZ"], ["VBP"]):
        is_hearsay = word.text in ("understood", "believed", "thought", "expected", "feared")
        # "Has fined" is an event, and "is fined" a rule.
        return is_hearsay or auxiliaries[0].relation == "aux"
    if word.tag in ("VBZ", "VBP"):
        is_to = word.text in ("is", "are") and parse.words[verb + 1 :][:1]
        return bool(is_to and is_to[0].tag == "TO") or bool(_REPORTING.fullmatch(word.text))
    return word.tag in ("VBD", "VBN", "VBG") or (word.tag == "VB" and bool(auxiliaries))


def is_upward(sentence: str, parse: Parse, at: int, gone: Span, until: int) -> bool:
    """Says whether a sentence stays true without the span `gone`, which modifies word `at`.

    No operator may stand before offset `until` in the word's clause, or in an enclosing one.
    """
    path = _path(parse, at)
    if path is None:
        return False
    scope, to_visit = [], [path[-1]]
    while to_visit:
        scope.append(parse.words[above := to_visit.pop()])
        to_visit += (c for c in parse.children(above) if c in path or not _is_a_clause(parse, c))
    near = (word for word in scope if word.start < until and not gone[0] <= word.start < gone[1])
    governing = (parse.words[above] for above in path[1:] if parse.words[above].start < until)
    is_denied = any(_DENYING.fullmatch(word.text.lower()) for word in governing)
    return not (is_denied or has_operator(sentence, near))


def _is_a_clause(parse: Parse, at: int) -> bool:
    word = parse.words[at]
    if word.relation == "conj":
        return word.tag.startswith("VB")
    return word.relation in _CLAUSES or _is_background(parse, at)


def _is_background(parse: Parse, at: int) -> bool:
    """Says whether a phrase starts with "after" or "following", and so is presupposed."""
    openers = (parse.words[each] for each in (at, *parse.children(at, "mark")))
    return any(word.text.lower() in ("after", "following") for word in openers)


def _path(parse: Parse, at: int) -> list[int] | None:
    """Lists the words from this one up to the clause that asserts it, if each link is safe."""
    path, is_one_thing = [at], False
    while not parse.is_root(at):
        word, above = parse.words[at], parse.words[at].head
        head = parse.words[above]
        is_one_thing |= word.tag[:2] == "NN" and kind_of(parse, at) == "indefinite"
        if _is_background(parse, at) and (is_past(parse, at) or _is_about_a_case(parse, above)):
            return path
        is_a_rule = head.tag[:2] == "VB" and not is_an_event(parse, above)
        if not _is_a_safe_link(parse, at) or (is_a_rule and not _is_a_names_object(parse, at)):
            return None
        is_restricted = head.tag[:2] == "NN" and word.relation not in ("conj", "appos")
        is_general = kind_of(parse, above) == "general" and not is_a_setting(parse, above)
        if is_restricted and is_general and not is_one_thing:
            return None
        path.append(at := above)
    return path if parse.words[at].tag.startswith("VB") else None


def _is_a_names_object(parse: Parse, at: int) -> bool:
    """Says whether a word is the object in such a clause as "Lee faces a ban"."""
    word = parse.words[at]
    subjects = (parse.words[each] for each in parse.children(word.head, "nsubj"))
    is_simple = word.relation == "dobj" and parse.words[word.head].tag in ("VBZ", "VBP")
    return is_simple and any(subject.tag == "NNP" for subject in subjects)


def is_past(parse: Parse, verb: int) -> bool:
    return any(
        parse.words[at].tag == "VBD" for at in (verb, *parse.children(verb, "aux", "auxpass"))
    )


def is_a_setting(parse: Parse, noun: int) -> bool:
    """Says whether a bare noun only sets an event's scene, as in "hurt in clashes"."""
    word = parse.words[noun]
    preposition = parse.words[word.head]
    is_of_a_verb = word.relation == "pobj" and parse.words[preposition.head].tag[:2] == "VB"
    fitting = ["in", "at", "into", "near", "during", "after"]
    fitting += ["to", "with", "on"] * (word.tag == "NN")
    return is_of_a_verb and preposition.text in fitting


def _is_about_a_case(parse: Parse, verb: int) -> bool:
    """Says whether a clause is about particular people or things, and states no rule."""
    subject, auxiliaries = subject_of(parse, verb), parse.children(verb, "aux")
    if subject is None or any(parse.words[at].tag == "MD" for at in auxiliaries):
        return False
    is_a_thing = parse.words[subject].tag != "PRP" and kind_of(parse, subject) == "definite"
    is_particular = kind_of(parse, subject) != "general" and not is_a_thing
    return is_particular or (parse.words[verb].tag[:2] == "VB" and is_an_event(parse, verb))


def subject_of(parse: Parse, at: int) -> int | None:
    while not (subjects := parse.children(at, "nsubj", "nsubjpass")) and not parse.is_root(at):
        at = parse.words[at].head
    return next(iter(subjects), None)


def _is_a_safe_link(parse: Parse, at: int) -> bool:
    word, head = parse.words[at], parse.words[parse.words[at].head]
    if word.relation == "prep":
        return word.text.lower() in _PREPOSITIONS
    if word.relation == "ccomp":
        is_asked = any(parse.words[c].tag[0] == "W" for c in parse.children(at))
        return _REPORTING.fullmatch(head.text) is not None and not is_asked
    if word.relation == "advcl":
        marks = [parse.words[mark].text.lower() for mark in parse.children(at, "mark")]
        is_a_when = any(parse.words[c].tag == "WRB" for c in parse.children(at))
        return marks in ([], ["as"], ["while"]) and (is_past(parse, at) or not is_a_when)
    return word.relation in _TRANSPARENT or (word.relation == "xcomp" and head.tag[:2] == "VB")
