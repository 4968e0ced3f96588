"""Plants absent names and wrong figures in real summaries, and counts those that `check` flags.

This is part of `benchmarks.agreement`. The lists are model-written, and every third name of a kind
is used only on held-out documents.
"""

import json
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import factsum_jax

NAMES = {
    "firm": """Google, Microsoft, Boeing, Pfizer, Nestlé, Tesco, Samsung, Uber, Netflix, Amazon,
        Tesla, Intel, Oracle, Adobe, Nike, Airbus, OpenAI, eBay, Siemens, Walmart, Spotify, Meta,
        Twitter, Nvidia, Yahoo, Barclays, Reuters, Honda, Unilever, PayPal""",
    "also a word": """Apple, Stripe, Target, Shell, Slack, Zoom, Visa, Chase, Delta, Ford, Mark,
        Rose, Grace, Bill, Hunter, Baker, Turkey, Amber, Subway, Jaguar, Caterpillar, Sky, Frank,
        Cook, Holly, Sprint, Bush, Fox, Mason, Dawn, Carter, Phoenix, Boots, Puma, Wood, Gates,
        Stone, Ruby, Buffalo, Dove, Victor, Swift, Hope, Corona, Sage""",
    "rare surname": """Halloran, Okonkwo, Brandvold, Szczepanski, Underhill, Thistlewood, Nakagawa,
        Featherstone, Abubakar, Quillfeldt, Overbeck, Marchetti, Vasquez, Ødegaard, Postlethwaite,
        Achterberg, Lindqvist, Harkness, Winship, Raghunathan, O'Dwyer, McAuliffe, Tarnwick, Ng""",
    "full name": """Piet Orrel, John Smith, Ilsa Brandvold, Mary Price, Wei Zhang, Will Young,
        Amara Diallo, Grace Long, José Núñez, Anne van Dijk, Tom Reed, Priya Nair""",
    "body": """General Motors, the Red Cross, Goldman Sachs, the World Bank, Kelby University,
        Home Depot, the Labour Party, Norvale Systems, Best Buy, the Federal Reserve, Royal Mail,
        Bank of America""",
    "place": """Norway, Lisbon, Peru, Harwick, New Zealand, Nairobi, Oregon, Málaga, South Korea,
        Tasmania, Kelby, Quebec, Buenos Aires, Chad, Yorkshire""",
    "acronym": """NATO, FDA, ZORBIX, UNICEF, IBM, KWT, OPEC, HSBC, NASA, HAMMR, WHO, BP, IKEA, QNB,
        SWIFT""",
    "code": "B12, H5N1, GPT-4, A320, COVID-19, MH370, BRCA1, F-35, PS5, K2, RTX4090, MI6",
    "drug": """Warfarin, Xarelto, Metformin, Lipitor, Ozempic, Ibuprofen, Velotrin, Prozac,
        Atorvastatin, Tylenol, Amoxicillin, Humira""",
}
_OPENINGS = """{} said that it would go on.|{} was named too.|{} bought a share.|{} has not replied.
    |{} also took part.|{}'s role is unclear.|{} denies this.|{}, meanwhile, did well.
    |{} and others agreed.|{} will follow."""
_INSIDES = """It was done with {}.|That came from {}, it seems.|They chose the {} option.
    |Others named {} as well.|It went on ({}).|They call it "{}"."""


def _sentence(forms: str, draw: random.Random) -> str:
    return draw.choice(forms.split("|")).strip()


def _between_sentences(summary: str, forms: str, draw: random.Random) -> str:
    at = draw.choice([0, *(stop.end() for stop in re.finditer(r"[a-z]{3}\. ", summary))])
    return f"{summary[:at]}{_sentence(forms, draw)} {summary[at:]}"


def _between_words(summary: str, draw: random.Random) -> str:
    gaps = [gap.end() for gap in re.finditer(r"(?<=\w) (?=\w)", summary)]
    at = draw.choice(gaps or [0])
    return f"{summary[:at]}{{}} {summary[at:]}"


# Each gives a summary with "{}" where the planted text goes.
PLACES: dict[str, Callable[[str, random.Random], str]] = {
    "opens a sentence": lambda text, draw: _between_sentences(text, _OPENINGS, draw),
    "inside a sentence": lambda text, draw: _between_sentences(text, _INSIDES, draw),
    "between two words": _between_words,
    "heading": lambda text, draw: _sentence("## {} Update|# News About {}", draw) + f"\n\n{text}",
    "label": lambda text, draw: f"{text}\n\n" + _sentence("- **{}**: so|**{} news:** so", draw),
    "deep list": lambda text, draw: f"{text}\n\n{'- ' * draw.randrange(1, 30)}{{}}",
    "cell": lambda text, draw: (
        f"{text}\n\n| a | b |\n|---|---|\n| c {'| d ' * draw.randrange(2)}| {{}} |"
    ),
    "JSON": lambda text, _: json.dumps({"summary": text, "other": "{}"}),
    "preamble": lambda text, _: f"Here is a summary of the story about {{}}:\n\n{text}",
    "farewell": lambda text, _: f"{text}\n\nLet me know if you want more on {{}}.",
    "unclosed tag": lambda text, _: f"{text} <analysis> It is all about {{}}.",
}
FIGURES: dict[str, Callable[[random.Random], str]] = {
    "count": lambda draw: f"{draw.randrange(3, 999)}",
    "large count": lambda draw: f"{draw.randrange(3_000, 900_000):,}",
    "money": lambda draw: f"{draw.choice('$£€')}{draw.randrange(11, 999) / 10} million",
    "share": lambda draw: f"{draw.randrange(3, 99)}%",
    "dose": lambda draw: f"{draw.randrange(2, 99) * 5} {draw.choice(['mg', 'mcg', 'ml'])}",
    "year": lambda draw: f"{draw.randrange(1900, 2030)}",
    "date": lambda draw: f"{draw.randrange(2, 29)} {draw.choice(['March', 'June', 'October'])}",
    "time": lambda draw: f"{draw.randrange(1, 12)}:{draw.randrange(10, 59)} pm",
    "duration": lambda draw: f"{draw.randrange(3, 60)} {draw.choice(['weeks', 'years', 'hours'])}",
    "in words": lambda draw: draw.choice(["seventeen", "forty-three", "sixty", "eighty-one"]),
}
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_IN_WORDS = {"seventeen": "17", "forty-three": "43", "sixty": "60", "eighty-one": "81"}


class Planted(NamedTuple):
    kind: str
    place: str
    document: str
    summary: str
    start: int
    end: int

    @property
    def is_flagged(self) -> bool:
        """Says whether an unsupported entity overlaps it. A flag elsewhere does not count."""
        found = factsum_jax.check(self.document, self.summary).unsupported
        return any(entity.start < self.end and self.start < entity.end for entity in found)


def _planted(kind: str, text: str, row: dict[str, Any], draw: random.Random) -> Planted:
    place = draw.choice(list(PLACES))
    before, after = PLACES[place](row["hypothesis"].replace("{}", ""), draw).split("{}")
    text = json.dumps(text)[1:-1] if place == "JSON" else text
    end = len(before) + len(text)
    return Planted(kind, place, row["document"], before + text + after, len(before), end)


def _lacks(document: str, text: str) -> bool:
    """Says, without our matcher, whether the document lacks every word and number of the text."""
    words = [w for w in re.findall(r"\w+", text.lower()) if w not in ("the", "of", "van")]
    words = _NUMBER.findall(text) if text[-1] != "s" and not text[0].isalpha() else words
    pattern = "|".join(map(re.escape, [*words, _IN_WORDS.get(text, text)]))
    return not re.search(rf"(?<![^\W\d])(?<!\d)(?:{pattern})(?!\d)", document.lower())


def names(rows: Sequence[dict[str, Any]], count: int, is_held_out: bool) -> Iterator[Planted]:
    draw = random.Random(0)
    for kind, listed in NAMES.items():
        choices = [name.strip() for name in listed.split(",")]
        choices = [name for at, name in enumerate(choices) if (at % 3 == 2) == is_held_out]
        for _ in range(count):
            while not _lacks((row := draw.choice(rows))["document"], name := draw.choice(choices)):
                pass
            yield _planted(kind, name, row, draw)


def figures(rows: Sequence[dict[str, Any]], count: int) -> Iterator[Planted]:
    draw = random.Random(0)
    for kind, make in FIGURES.items():
        for _ in range(count):
            while not _lacks((row := draw.choice(rows))["document"], figure := make(draw)):
                pass
            yield _planted(kind, figure, row, draw)
    with_numbers = [row for row in rows if _NUMBER.search(row["hypothesis"])]
    while count:
        row = draw.choice(with_numbers)
        document, summary = row["document"], row["hypothesis"]
        old = draw.choice(list(_NUMBER.finditer(summary)))
        new = f"{(int(old[0][0]) + draw.randrange(1, 7)) % 9 + 1}{old[0][1:]}"
        states_nothing = re.match(r"\d\d?[.)]\s|\d+ words", summary[old.start() :])
        if _lacks(document, new) and not states_nothing:
            changed = summary[: old.start()] + new + summary[old.end() :]
            yield Planted("first digit changed", "its own", document, changed, *old.span())
            count -= 1


def shares(planted: Iterator[Planted]) -> dict[str, Any]:
    """Gives the share that is flagged: of all, of the worst kind, and by kind and by place."""
    by_kind, by_place = defaultdict(list), defaultdict(list)
    for one in planted:
        by_kind[one.kind].append(one.is_flagged)
        by_place[one.place].append(by_kind[one.kind][-1])
    flags = [flag for group in by_kind.values() for flag in group]
    return {
        "planted": len(flags),
        "flagged": fmean(flags),
        "worst_kind": min(map(fmean, by_kind.values())),
        "by_kind": {kind: fmean(group) for kind, group in by_kind.items()},
        "by_place": {place: fmean(group) for place, group in sorted(by_place.items())},
    }
