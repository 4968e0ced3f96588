"""Finds the numbers that are not figures: codes, idioms and word counts."""

from factsum_jax.entities.figures import english
from factsum_jax.entities.figures.figure import Figure
from factsum_jax.entities.figures.readers.numerals import Text

_AFTER_AN_IDIOM = ("hand", "party", "parties", "guess", "thing", "opinion")  # As in "second-hand".
_ITSELF = {"summary", "summarized", "summarised"}
_POINTS = ("key points", "main points", "bullet points")
_FEW = {form for word, n in english.CARDINALS.items() if n <= 10 for form in (word, str(n))}


def is_in_a_code(text: Text, at: int) -> bool:
    """Says whether digits are part of a name, as in "B12" and "COVID-19"."""
    before = at - 1 - text.is_hyphen(at - 1)
    if not text.is_attached(at) or not text.words[before].isalpha():
        return False
    if before < at - 1:
        is_upper = text.written(before).isupper() and text.words[before] not in ("am", "pm")
        is_titled = text.is_titled(before)
        is_titled &= text.words[before] != "mid"
        is_a_date = text.words[before] in text.language.month_names
        return is_upper or (is_titled and not is_a_date) or text.words[before] == "covid"
    if text.words[before] == "t" and text.words[at + 1] == ":":  # As in "2020-03-04T10:30".
        return False
    is_currency = bool(text.language.symbols.ending(text.words, at)[0])
    return not is_currency and text.written(before) not in ("x", "mid", "q", "v")


def is_idiom(text: Text, figure: Figure) -> bool:
    """Says whether a number word is a pronoun or a turn of speech, as in "one day" or "the two"."""
    words, at = text.words, figure.first
    word, before, after = words[at], words[at - 1], words[figure.stop]
    # In other languages, a lone "one" is also the indefinite article.
    if not text.language.is_english:
        return at in text.foreign and text.foreign[at].value == 1 and figure.stop == at + 1
    if words[at : figure.stop] in (["one"], ["one", "day"], ["one", "night"], ["zero"]):
        return True
    # "First" is a figure only after a possessive, as in "her first win".
    if words[at : figure.stop] == ["first"]:
        return before not in ("his", "her", "its", "their")
    if figure.stop > at + 1:
        return False
    # A citation, as in "Passage 2".
    if before in ("passage", "document", "source") and word in _FEW:
        return text.written(at - 1).istitle() or words[at - 2] in ("in", "to")
    if word == "two":
        return before in ("the", "these", "those")
    if figure.label == "ORDINAL":
        is_unit = word == "second" and before in ("per", "split", "every", "one")
        is_compound = words[text.past_hyphen(at + 1)] in _AFTER_AN_IDIOM
        return is_unit or is_compound or (after == "," and text.opens_sentence(at))
    return False


def is_word_count(text: Text, figure: Figure) -> bool:
    """Says whether a number is a summary's remark on its own length."""
    words, first = text.words, figure.first
    counted, is_small = words[figure.stop : figure.stop + 2], words[first] in _FEW
    if is_small and ("takeaways" in counted or " ".join(counted) in _POINTS):
        return True
    if words[text.past_hyphen(figure.stop)] in ("word", "words") and figure.label == "CARDINAL":
        after = words[text.past_hyphen(figure.stop) + 1]
        is_a_limit = text.has_nearby({"in", "within", "under", "of", "than"}, first - 3, first)
        is_of_itself = text.has_nearby(_ITSELF, first - 10, figure.stop + 4)
        is_set_off = words[first - 1] in ("(", "[", "~") and after in (")", "]")
        is_one = "in" not in words[first : figure.stop]
        return is_one and (is_set_off or after in _ITSELF or (is_a_limit and is_of_itself))
    return " ".join(words[max(first - 3, 0) : first]).endswith(("word count", "word count :"))
