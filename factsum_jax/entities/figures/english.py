"""Lists the English words that figures are written with."""

import re

from factsum_jax.entities.figures.rounding import Hedge
from factsum_jax.entities.figures.tokens import Phrases
from factsum_jax.entities.strict.lexicon import word_set

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
CARDINALS = {word: n for n, word in enumerate(_SMALL.split())}
CARDINALS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_IRREGULAR = {1: "first", 2: "second", 3: "third", 5: "fifth", 8: "eighth", 9: "ninth"}
_IRREGULAR |= {12: "twelfth"}
ORDINALS = {
    _IRREGULAR.get(n, re.sub("y$", "ie", word) + "th"): n for word, n in CARDINALS.items() if n
}
ORDINALS |= {"hundredth": 100, "thousandth": 1000}
ORDINAL_ENDINGS = word_set("st nd rd th")
DECADES = {re.sub("y$", "ies", word): CARDINALS[word] for word in _TENS.split()}
DENOMINATORS = {word: n for word, n in ORDINALS.items() if 2 < n <= 10} | {"half": 2, "quarter": 4}
DENOMINATORS |= {f"{word}s": n for word, n in DENOMINATORS.items()}

SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "lakh": 10**5, "million": 10**6}
SCALES |= {"crore": 10**7, "billion": 10**9, "trillion": 10**12}
SHORT_SCALES = {"mn": 10**6, "mln": 10**6, "mil": 10**6, "bn": 10**9, "bln": 10**9, "tn": 10**12}
SHORT_SCALES |= {"trn": 10**12, "cr": 10**7, "crores": 10**7, "lakhs": 10**5, "lac": 10**5}
# Each of these is a scale only in a sum of money, or where it touches its number.
SCALE_LETTERS = {"k": 10**3, "m": 10**6, "mm": 10**6, "b": 10**9, "t": 10**12}
VAGUE = {f"{word}s": n for word, n in SCALES.items()} | {"tens": 10}
FIRSTS = word_set("debut maiden inaugural initial")
# In a source, these imply a number.
IMPLIED = dict.fromkeys(word_set("both pair couple duo twin twins double doubled brace"), 2)
IMPLIED |= dict.fromkeys(word_set("trio triple tripled treble trebled triplets thrice"), 3)
IMPLIED |= {"quartet": 4, "quadrupled": 4, "single": 1, "once": 1, "nil": 0}

_HEDGES: dict[Hedge, str] = {
    "about": "about, around, approximately, approx., roughly, some, estimated, circa, ~, close to",
    "over": "over, more than, above, at least, exceeding, exceeded, upwards of, in excess of, >, "
    "≥, no fewer than, no less than, not fewer than, not less than",
    "under": "under, nearly, almost, less than, fewer than, below, up to, as many as, <, ≤, "
    "at most, no more than, not more than",
}
HEDGES = Phrases((phrase, hedge) for hedge in _HEDGES for phrase in _HEDGES[hedge].split(", "))
# When `strict/figures.py` matches a figure given as a plain string, the source must also have the
# string's other words. These words are exempt, as "about" is in "about 40 jobs".
HEDGE_WORDS = word_set(
    """the a an of and to at about around almost nearly roughly approximately some over under more
    less fewer than up least as many much just only estimated old aged"""
)
_UP = word_set(
    """rose rise rises rising risen increase increased increases increasing up grew grow grows
    growing grown growth gained jumped jump climbed climb surged surge soared higher boosted
    rocketed skyrocketed leapt spiked expanded rallied ↑ ▲"""
)
_DOWN = word_set(
    """fell fall falls falling fallen drop dropped drops dropping decline declined declines
    declining decrease decreased decreases decreasing down lower lowered shrank shrunk shrinking
    contracted contraction reduced reduction cut slid slipped dipped dip plunged tumbled sank
    plummeted slumped dived collapsed crashed slashed eased ↓ ▼"""
)
# MOVES come before a figure ("rose 5%"), and CHANGES after it ("a 5% rise").
MOVES = dict.fromkeys(_UP, "up") | dict.fromkeys(_DOWN, "down")
MOVES |= dict.fromkeys(["profit", "surplus"], "profit") | dict.fromkeys(["loss", "deficit"], "loss")
CHANGES = {
    word: MOVES[word]
    for word in word_set(
        """rise increase growth jump surge higher fall drop decline decrease reduction cut dip
        lower profit loss"""
    )
}
# Near one of these, a number with no sign may be a negative one.
FALLS = _DOWN | word_set(
    "loss losses lost lose deficit below negative unfavorable unfavourable headwind outflow"
)
PERIODS = {
    word: row.split()[0]
    for row in (
        "hour h hr hourly",
        "day d daily",
        "week wk weekly",
        "month mo monthly",
        "year yr annum annually yearly",
    )
    for word in row.split()
}
# These nouns are too general to conflict with another: "5 items" supports "5 books".
ANY_KIND = word_set(
    """persons individuals kids girls boys ones times cases things items units others subjects
    participants"""
)
# The words of each line count as one topic, so "aged" fits "old".
MEASURED = {
    word: row.split()[0]
    for row in (
        "old olds age aged ages yo y birthday turned turns turning",
        "weigh weighs weighed weighing weight kg kilograms lb lbs pounds",
        "tall height cm feet inches",
        "temperature temp fever degrees °",
        "dose dosage mg mcg milligram milligrams micrograms",
        "time when pm am clock",
        "pressure bp mmhg",
    )
    for word in row.split()
}
# These may stand between a number and its unit, as in "three straight days".
FILLERS = word_set(
    "more extra additional further other full whole long straight consecutive business working "
    "calendar plus"
)
RANGE_WORDS = word_set("to through or and")
