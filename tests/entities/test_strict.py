"""Each rule of the strict matcher, with what it must accept and what it must not."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import factsum_jax
from benchmarks.scoring.xent import acceptance, agreement
from factsum_jax.entities.strict.rules import strict
from tests.helpers import read_rows, write_rows

FILLER = " It rained." * 200

# The entity, its type, a text with the evidence in [brackets], and texts that give no support.
RULES = {
    "whole words": ("Iran", "GPE", "Talks in [Iran].", "Talks in Tirana."),
    "initials that spell a title": (
        "J.R. Ewing",
        "PERSON",
        "[John Ross Ewing] ran.",
        "Sue Ewing ran.",
    ),
    "a state is no surname": (
        "US",
        "GPE",
        "Our BBC [Washington] editor.",
        "Denzel Washington left. Washington won.",
    ),
    "a hyphen ends a word": ("Oslo", "GPE", "An [Oslo]-based firm.", "An Oslofjord firm."),
    "a possessive in the name": ("Norway's", "GPE", "In [Norway].", "It's Sweden's."),
    "a possessive in the text": ("Ann Lee", "PERSON", "[Ann Lee]’s dog.", "Ann Leeds ran."),
    "a tokenised possessive": ("St Ann's Well", "FAC", "At [St Ann 's Well] .", "St Ann is well."),
    "apostrophes": ("O'Dowd", "PERSON", "Ms [O’Dowd] ran.", "Ms Dowd ran."),
    "accents": ("Zoë Sørensen", "PERSON", "[Zoe Sorensen] ran.", "Zoe Svensen ran."),
    "decomposed accents": ("José", "PERSON", "[Jose\u0301] ran.", "Jose\u0301phine ran."),
    "capitals": ("Ann Lee", "PERSON", "[ANN LEE] WINS", "ANNE LEEK WINS"),
    "dots": ("U.S.", "GPE", "In the [US].", "Because of us.", "Us? No."),
    "dots in the text": ("US", "GPE", "The [U.S]. said so.", "He told us."),
    "an acronym that is a word": ("WHO", "ORG", "The [WHO] said so.", "Who said so? The man who."),
    "an ordinary word": ("Apple", "ORG", "[Apple] grew.", "An apple grew."),
    "a text with no capitals": ("Oslo", "GPE", "rain in [oslo] .", "rain in bergen ."),
    "no capitals and a stop word": ("US", "GPE", "in the [us] .", "tell us ."),
    "the article": ("the Red Cross", "ORG", "A [Red Cross] van.", "The red van is cross."),
    "an ampersand": ("Hale & Pace", "ORG", "[Hale and Pace] grew.", "Hale or Pace grew."),
    "abbreviations": ("Saint Ives", "GPE", "In [St. Ives].", "In Mt Ives."),
    "St for Street": ("Kelby Street", "FAC", "In [Kelby St] today.", "In Kelby Road."),
    "American spelling": ("Kelby Center", "FAC", "At [Kelby Centre].", "At Kelby Central."),
    "a town and its state": ("Kelby DC", "GPE", "In [Kelby, D.C]. today.", "In Kelby. DC won."),
    "a land is not its first word": ("Maryland", "GPE", "In [Maryland].", "Mary Jones ran."),
    "a month is not a verb": ("May", "DATE", "Prices rose in [May].", "Prices may rise."),
    "joined words": ("Wal-Mart", "ORG", "[Walmart] grew.", "Kmart grew."),
    "split words": ("Walmart", "ORG", "[Wal-Mart] grew.", "Wal met Mart."),
    "a line break": ("Ann Lee", "PERSON", "By [Ann\nLee].", "By Ann\n\nLee Marsh came."),
    "a surname": ("Smith", "PERSON", "John [Smith] ran.", "John Smithson ran."),
    "no more than the text gives": (
        "John Smith",
        "PERSON",
        "[John Smith] ran.",
        "John Doe ran.",
        "Mr Smith ran.",
        "J. Smith ran.",
        "John Doe met Mary Smith.",
        "John and Mary Smith ran.",
    ),
    "titles": ("President Ann Lee", "PERSON", "[Ann Lee] ran.", "President Tom Lee ran."),
    "initials": ("J. Smith", "PERSON", "[John Smith] ran.", "Mary Smith ran."),
    "an initial is not a title": ("M. Smith", "PERSON", "[Mary Smith] ran.", "Mr Smith ran."),
    "several initials": ("J.K. Marsh", "PERSON", "[Jo Kay Marsh] ran.", "Jo Marsh ran."),
    "middle names": ("Ann Lee", "PERSON", 'Ms [Ann "Red" M. Lee] ran.', "Ann Marsh, Tom Lee."),
    "short given names": ("Ben Lee", "PERSON", "[Benjamin Lee] ran.", "Benn Lee ran."),
    "the surname first": ("Ann Lee", "PERSON", "By [Lee, Ann].", "By Tom Lee, Ann Marsh."),
    "a name in two parts": (
        "Ann Lee",
        "PERSON",
        'Mrs [Lee] won. "[Ann] is glad."',
        'Tom Lee won. Lee said: "Ann is glad."',
        f'Mrs Lee won.{FILLER} "Ann is glad."',
    ),
    "a person has no plural": ("Adams", "PERSON", "Ms [Adams] ran.", "Adam ran."),
    "plurals": ("Democrats", "NORP", "A [Democrat] won.", "Democracy won."),
    "an acronym": ("NHS", "ORG", "The [National Health Service].", "No hard shoulder."),
    "an acronym with small words": ("FBI", "ORG", "A [Federal Bureau of Investigation] van.", "F."),
    "an acronym said as a word": ("Nato", "ORG", "[North Atlantic Treaty Organization]", "Nat."),
    "two initials": ("FA", "ORG", "The [Football Association].", "Fred Adams ran."),
    "an expansion": (
        "the World Health Organization",
        "ORG",
        "The [WHO] said so.",
        "Who said so?",
        "The Welsh Housing Office (WHO) said so.",
    ),
    "an unfamiliar acronym": ("Kelby Water Trust", "ORG", "[Kelby Water Trust]", "The KWT met."),
    "an acronym in a name": ("UN Peace Fund", "ORG", "[United Nations Peace Fund]", "A Peace Fund"),
    "a country's adjective": ("France", "GPE", "A [French] firm.", "A Frankish king."),
    "an adjective's country": ("Dutch", "NORP", "In the [Netherlands].", "In Germany."),
    "a country's people": ("Kenya", "GPE", "Two [Kenyans] won.", "Two Ugandans won."),
    "a country's other names": ("Britain", "GPE", "In the [UK].", "In Brittany."),
    "a country's initials": (
        "US",
        "GPE",
        "The [United States].",
        "Union Station.",
        "Latin America",
    ),
    "codes are not names": ("Canada", "GPE", "A [Canadian] won.", "YES WE CAN, in CA."),
    "like countries": ("Niger", "GPE", "A [Nigerien] won.", "A Nigerian won in Nigeria."),
    "a territory's adjective": ("Martinique", "GPE", "In [Martinique].", "A French firm."),
    "another place's adjective": ("Texas", "GPE", "A [Texan] won.", "A Texaco van."),
    "inside another country": ("Sudan", "GPE", "In south [Sudan].", "In South Sudan."),
    "inside another place": ("York", "GPE", "In [York].", "In New York."),
    "words belong together": ("New York", "GPE", "In [New York].", "New rules came to York."),
    "a sentence ends a name": ("Kelby Bay", "GPE", "In [Kelby Bay].", "In Kelby. Bay leaves."),
    "legal forms": ("Quillon Ltd", "ORG", "[Quillon] grew.", "Quillon Farms grew."),
    "a firm's short name": ("Kelby Bay Mills Inc", "ORG", "[Kelby Bay] grew.", "Kelby Bay Farms."),
    "a code in speech": ("C4", "ORG", "It is at [C four].", "It is at C five."),
    "a nickname": ("Bob Lee", "PERSON", "[Robert Lee] ran.", "Robert Marsh ran."),
    "a name in lower case": ("Mark", "PERSON", "Lena: i saw [mark]", "Lena: it left a mark"),
    "turned round": ("Kelby College", "ORG", "The [College of Kelby].", "The College of Leeds."),
    "turned back": ("Bank of Kelby", "ORG", "[Kelby's Bank] shut.", "A bank in Kelby shut."),
    "its kind apart": (
        "Kelby Airport",
        "FAC",
        "[Kelby] is shut, the [airport] said.",
        "Kelby is shut.",
        "Kelby Station is shut, the airport said.",
        "Kelby is near Leeds Airport.",
    ),
    "a shared end": ("North Kelby", "GPE", "In [North and South Kelby].", "North and in Kelby."),
    "a club's short name": ("Kelby United", "ORG", "[Kelby] won.", "In Kelby.", "Kelby City won."),
    "a water's short name": ("River Kel", "LOC", "On the [Kel].", "In Kel."),
    "another script": ("Москва", "GPE", "Это [МОСКВА].", "Это Москвич."),
    "a script without spaces": ("北京", "GPE", "他在[北京]工作。", "他在南京工作。"),
    "number words": ("twenty-five", "CARDINAL", "All [25] came.", "All 250 came.", "20 or 5."),
    "large numbers": ("1,200", "CARDINAL", "[One thousand two hundred].", "200 came."),
    "money": ("£3m", "MONEY", "It cost [three million pounds].", "It cost $3m.", "It cost £3."),
    "hedges": ("about 40%", "PERCENT", "Up [40 per cent].", "Up 4.0%.", "40 came."),
    "dates": ("5 March", "DATE", "On [March 5th].", "On 15 March.", "5 of them left in March."),
}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_finds_its_evidence_and_no_more(rule):
    entity, label, marked, *others = RULES[rule]
    text = marked.replace("[", "").replace("]", "")
    evidence = [piece.split("]")[0] for piece in marked.split("[")[1:]]
    assert [text[start:end] for start, end in strict(entity, text, label).spans] == evidence
    assert [other for other in others if strict(entity, other, label).supported] == []


@pytest.mark.parametrize(
    ("entity", "text", "expected"),
    [
        ("Smith", "John Smith ran.", True),
        ("Dr J. Smith", "John Smith ran.", True),
        ("John Smith", "John Doe met Mr Smith.", False),
        ("Germany", "A German firm.", True),
        ("European Union", "The EU met.", True),
        ("Manchester United", "Manchester City won.", False),
    ],
)
def test_the_default_is_strict_and_needs_no_type(entity, text, expected):
    assert factsum_jax.is_supported(entity, text) is expected


@pytest.mark.parametrize(
    ("entity", "label", "missing"),
    [("John Smith", "PERSON", "Smith"), ("Oslo", "GPE", "Oslo"), ("Doe Ran", "GPE", "Doe Ran")],
)
def test_an_unsupported_entity_says_what_is_missing(entity, label, missing):
    assert strict(entity, "Ran, said John Doe.", label).missing == missing


@given(st.text(), st.text(), st.sampled_from(["PERSON", "ORG", "GPE", "DATE", "MONEY", None]))
def test_any_text_gives_a_verdict_with_evidence(entity, text, label):
    match = strict(entity, text, label)
    assert match.supported == bool(match.spans)
    assert all(0 <= start < end <= len(text) for start, end in match.spans)
    assert not entity.strip() or strict(entity, entity, label).supported


def test_it_agrees_with_people_where_paper_does_not(shared):
    scores = agreement(shared)
    assert scores["paper"]["all"]["entities"] == 1015
    assert scores["paper"]["all"]["f1"] == pytest.approx(0.562, abs=5e-4)
    assert scores["strict"]["all"]["f1"] >= 0.915


@pytest.mark.slow
def test_unrelated_text_seldom_supports_a_name(shared):
    rates = acceptance(shared)
    assert rates["paper"]["all"] > 0.5
    assert rates["strict"]["not_spelled"] < rates["paper"]["not_spelled"] / 5


def test_the_filter_takes_either_matcher(cli, tmp_path):
    row = {"document": "John Doe won.", "summary": "John Smith won the race."}
    rows = write_rows(tmp_path / "rows.jsonl", [row, row | {"summary": "John Doe won."}])
    for matcher, kept in ("paper", 2), ("strict", 1):
        assert cli("filter", rows, "--out", tmp_path / "kept.jsonl", "--matcher", matcher)[0] == 0
        assert len(read_rows(tmp_path / "kept.jsonl")) == kept


@pytest.mark.parametrize("mark", ["\xad", "\u0301", "ʼ"])
def test_a_mark_that_stands_alone_is_passed_like_any_word(mark):
    text = f"Foo {mark} Bar hired the Federal Bureau of Investigation."
    assert strict("FBI", text, "ORG").supported
    assert not strict(f"Baz {mark} Bar", text, "ORG").supported


def test_evidence_is_the_longest_form_that_ends_in_a_place():
    assert (4, 28) in strict("US", "The United States of America won.", "GPE").spans


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The 7 Network aired it.", {"Seven Network": True, "Seven": False}),
        ("The American League met.", {"the Amer League": True, "the Amer": False}),
    ],
)
def test_a_verdict_does_not_depend_on_what_was_checked_before(text, expected, order):
    text += " " * (2 + order)  # A text's index is cached, so each order gets a text of its own.
    names = list(expected)[::order]
    assert {name: factsum_jax.is_supported(name, text, "ORG") for name in names} == expected
