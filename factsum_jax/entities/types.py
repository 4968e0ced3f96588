"""Names the types of entity as spaCy does, and reads a user's choice among them."""

from collections.abc import Sequence

from factsum_jax.console.errors import InputError

NAMES = ("PERSON", "FAC", "GPE", "ORG", "NORP", "LOC", "EVENT")
DATES = ("DATE", "TIME")
NUMBERS = ("CARDINAL", "ORDINAL", "MONEY", "PERCENT", "QUANTITY")
FIGURES = (*DATES, *NUMBERS)
MISSED = "MISC"  # The label of a name that `strict` finds but the recogniser missed.
OTHERS = ("PRODUCT", "WORK_OF_ART", "LAW", "LANGUAGE", MISSED)
_GROUPS = {"NAMES": NAMES, "DATES": DATES, "NUMBERS": NUMBERS}
_SAME = {"PER": "PERSON", "PERS": "PERSON", "ORGANIZATION": "ORG", "ORGANISATION": "ORG"}
_SAME |= {"LOCATION": "LOC", "FACILITY": "FAC"}

Types = str | Sequence[str]  # Such as "names,dates,PRODUCT".


def stock_label(label: str) -> str:
    """Returns spaCy's name for a label: PERSON for "PER"."""
    return _SAME.get(label.upper(), label.upper())


def is_custom(label: str | None) -> bool:
    """Says whether a label is a custom type, such as DRUG, which need not be a proper name."""
    return bool(label) and label not in (*NAMES, *DATES, *NUMBERS, *OTHERS)


def listed(types: Types) -> list[str]:
    parts = (types if isinstance(types, str) else ",".join(types)).split(",")
    if not (found := [part.strip() for part in parts if part.strip()]):
        raise InputError("types is empty. List some of: names, dates, numbers.")
    return found


def named_labels(types: Types, known: Sequence[str]) -> list[str]:
    """Lists the labels that `types` asks for, besides the `known` ones, with groups spelled out."""
    stock = set(map(stock_label, known))
    words = _words(types, known)
    labels = (label for word in words for label in _GROUPS.get(word.upper(), [word]))
    return [label for label in labels if stock_label(label) not in stock]


def _words(types: Types, labels: Sequence[str]) -> list[str]:
    """Splits `types` at commas, and at spaces too, except inside one of the labels."""
    known = {label.upper() for label in labels}
    parts = ([part] if part.upper() in known else part.split() for part in listed(types))
    return [word for part in parts for word in part]


def select(types: Types, labels: Sequence[str], recogniser: str) -> list[str]:
    """Returns the labels that `types` selects. Raises if the recogniser lacks one of them."""
    known, chosen = {label.upper() for label in labels}, []
    for word in _words(types, labels):
        group = [word] if word.upper() in known else _GROUPS.get(word.upper(), [word])
        found = [label for m in group for label in labels if stock_label(label) == stock_label(m)]
        if not found:
            raise InputError(
                f"{recogniser} does not recognise {word.upper()}. Its types are: "
                f"{', '.join(sorted(set(labels)))}. Choose among them, or pass --ner another "
                "recogniser."
            )
        chosen += found
    return list(dict.fromkeys(chosen))
