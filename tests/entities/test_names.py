"""`strict` lists a summary's names by their capitals. All texts here are model-written."""

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

import factsum_jax
from factsum_jax.entities.dictionary import is_ordinary, is_proper
from factsum_jax.entities.strict import words
from factsum_jax.entities.strict.rules import strict
from factsum_jax.entities.strict.verbatim import verbatim
from tests.helpers import flagged

HEADINGS = """**Financial Highlights and Outlook**
- The launch moves.

**Next Steps:** None.

### Action Items
### Market Reaction
### Legal Battle
### Key Takeaways
### Q&A Session
### Risks & Challenges"""
TABLE = (
    "| Owner | Action Item |\n|---|---|\n| Lena Fischer | Launch Plan |\n| «Dov Anker» | Budget |"
)

SOLD = "The mill was sold."

# A document, and a summary in which just the names in «guillemets» are unsupported.
CASES = [
    ("She lives in Austin, TX.", "She lives in Austin, Texas."),
    ("She lives in Portland, Oregon.", "She lives in Portland, «Maine»."),
    ("Is it OK in the morning?", "He is in «Oklahoma»."),
    ("She moved to the Netherlands.", "She moved to Holland."),
    ("She moved to Czechia.", "She moved to the Czech Republic."),
    ("She moved to Burma.", "She moved to Myanmar."),
    ("She moved to the UAE.", "She moved to the United Arab Emirates."),
    ("She moved to Türkiye.", "She moved to Turkey."),
    ("She moved to Ontario.", "She moved to «Toronto», «ON»."),
    ("She moved to Sydney, New South Wales.", "She moved to Sydney, NSW."),
    ("She moved to British Columbia.", "She moved to B.C."),
    ("Robert Venn spoke.", "Bob Venn spoke."),
    ("Bob Venn spoke.", "Robert Venn spoke."),
    ("Elizabeth: hi\nTom: hi", "Liz greets Tom."),
    ("Robert Venn spoke.", "«Richard Venn» spoke."),
    ("Lena: i saw mark at ikea\nPiet: ok", "Lena saw Mark at Ikea."),
    ("Lena: we go to paris\nPiet: ok", "Lena and Piet will go to Paris."),
    ("Lena: we had roast turkey\nPiet: ok", "Lena went to «Turkey»."),
    ("The company reported record sales.", "«Apple» reported record sales."),
    ("The company reported record sales.", "«Tarnwick» reported record sales."),
    ("The company reported record sales.", "«Google» posted record sales."),
    ("The company reported record sales.", "«Microsoft»'s sales rose."),
    ("The drug was approved.", "The «FDA» approved the drug."),
    ("The company signed a deal.", "The company signed a deal with «IBM»."),
    ("The company signed a deal.", "The company signed a deal with «KWT»."),
    ("The company signed a deal.", "The company signed a deal with «Quillon»."),
    ("The company signed a deal.", "The company signed a deal with «General Motors»."),
    ("The court ruled.", "The case went to «the Supreme Court»."),
    ("He takes a blood thinner.", "He takes «Xarelto»."),
    (
        "He has headaches.",
        "Reports headaches. Complains of nausea. Nontender. Follow-up in clinic.",
    ),
    (
        "He has high blood pressure.",
        "PAST MEDICAL HISTORY: Hypertension.\nASSESSMENT AND PLAN: Continue.",
    ),
    ("The launch moves.", "## Launch Delayed In «London»\nThe launch moves."),
    ("The launch moves.", "## «Berlin» Launch Delayed\nThe launch moves."),
    ("The launch moves.", "## Launch Delayed In «New York»\nThe launch moves."),
    ("The launch moves.", "## Launch Delayed In «Harwick»\nThe launch moves."),
    ("The launch moves.", "## «Harwick» Launch Delayed\nThe launch moves."),
    ("The launch moves.", "**Impact on «China»:** The launch moves."),
    ("Lena Fischer spoke.", "## Attendees\n- Lena Fischer\n- «Piet Orrel»"),
    ("Lena Fischer spoke.", "## Attendees\n- Lena Fischer\n- «John Smith»"),
    ("Lena Fischer spoke.", "## Attendees\n- «Lena Smith»"),
    ("Lena Fischer and Piet Orrel spoke.", "Lena Fischer\nPiet Orrel"),
    ("Ann and Tom talked. Sue came.", "Ann tells Tom about Sue."),
    ("Lena: hi\nPiet: bye", "Piet thanks Lena. «Dov» agrees."),
    ("Lena: hi\nPiet: bye", "Piet thanks Lena. «Mark» is late."),
    ("Theresa May spoke.", "Theresa May spoke on «Channel 4»."),
    ("Theresa May spoke.", "May spoke."),
    ("The 14th Amendment applies.", "The Fourteenth Amendment applies."),
    ("The chief executive spoke.", "The CEO spoke."),
    ("Sales of the phone rose.", "Sales of the «iPhone» rose."),
    ("Norvik won.", '"Great result," said Norvik. <think>Is it Paris, 5?</think>'),
    ("Oslo & Bergen won.", "[Oslo](http://x.org/Bergen/7) &amp; **Ber**gen won in *«Paris»*."),
    ("The launch moves.", HEADINGS),
    (
        "Third quarter sales were $5 million.",
        "q3 non-«gaap» earnings rose.\nq3 revenue $5 million.",
    ),
    ("Pia: The call is on zoom.", "The call is on Zoom, and not on «Slack»."),
    ("Sam: Can you get milk?", "Sam asks for milk. «Will» agrees to get it."),
    ("The firm sells bikes online.", "The firm sells in the «EU», on «eBay»."),
    ("She takes aspirin. Her pressure is fine.", "Takes «Lipitor». «BP» is fine. «ECG» ordered."),
    ("Lena Fischer owns the launch.", TABLE),
    ("Ida: Is Hugo in?\nTess: Ask Nora.", "Ida should ask Nora for Hugo's address."),
    ("The Lib Dems won.", "The Lib Democrats won."),
    ("Congress met in the US.", "The US Congress met."),
    ("Ann (Marsh) Lee won.", "Ann Marsh Lee won."),
    ("She lives in the States.", "She lives in the United States."),
    ("Police said that he joined Acme Inc.", "He joined Acme Inc. Police said so."),
    ("A storm hit Texas.", "A storm hit the «US»."),
    ("A storm hit Texas and Ohio.", "A storm hit the US."),
    ("Write to news@kelby.co.uk.", "It is in the «UK»."),
    ("Ann Scott sang.", "The singer is «Scottish»."),
    ("The Kenya match is on.", "They discuss the Kenya-«Peru» match."),
    ("He has coronary artery disease.", "CAD was found."),
    ("She does not drink or smoke.", "Denied Tobacco/«ETOH». Disc bulge at «L4-L5»."),
    # Names that are also words, wherever a capital would be needed anyway.
    (SOLD, "«Shell» bought the mill."),
    (SOLD, "«Visa» shares rose."),
    (SOLD, "The mill was sold. «Target» said so."),
    (SOLD, "The mill was sold to «Gap»."),
    (SOLD, 'The mill was sold to "«Meta»".'),
    (SOLD, "- **«Oracle»**: bought the mill"),
    (SOLD, "| Buyer | Price |\n|---|---|\n| «Stripe» | high |"),
    (SOLD, '{"keyPoints": ["Sold"], "buyer": "«Underhill»"}'),
    (SOLD, "## «Nvidia» Deal\n\nThe mill was sold."),
    (SOLD, "«Ibuprofen» was made there."),
    (SOLD, "The mill made «5G» masts, and tested for «h5n1»."),
    (SOLD, "The mill was sold to «北京»."),
    (SOLD, "The mill won «the Premier League»."),
    ("He takes vitamin C.", "He takes vitamin «D» daily."),
    (SOLD, "The deal with «Next» plc was signed."),
    (SOLD, "- **Owner:** «Will»\n- «WHO»: told\n- Buyer: «Zoom»\n- Priority: Medium"),
    (SOLD, "«Meta»'s board agreed."),
    ("She ate an apple.", "«Apple» bought it."),
    ("It is hepatitis B.", "Hepatitis «A»."),
    # Words that are no names, though the source lacks them.
    (SOLD, "However, it closed. Additionally, staff left. Police came. Revenue fell."),
    (SOLD, "Note that the MPs and the CEO met. TL;DR: it was NOT on TV, and is N/A."),
    (SOLD, "Wintry weather came. Underreporting is rife. I'm told so, e.g. by an X-ray."),
    ("The shell of the mill stands.", "Shell damage is slight."),
    (SOLD, "Management confirmed it. Rain fell, according to Passage 2.\n\nBest regards"),
    ("It stormed.", "Storm damage is slight."),
    # Text in one case.
    (SOLD, "the «fbi» found «warfarin» and a tv at the mill of «okonkwo». OK."),
    (SOLD, "the mill of «ilsa brandvold» was sold for «$5» and revenue rose."),
    (SOLD, "«google» bought the mill. «shell» bought it for «china»."),
    (SOLD, "THE MILL WAS SOLD TO «ZORBIA»."),
    ("Orla Venn sold her metformin mill.", "orla venn sold a metformin mill."),
    # The source says where a name begins and ends.
    ("Staff of New Belgium met.", "**Brewers:** New Belgium met."),
    ("Arizona Gov. Orla Venn spoke.", "Arizona Governor Orla Venn spoke."),
    ("The Met said so.", "It was said by Met Police officers."),
    ("Craig David sang. Bowie is missed.", "«David Bowie» sang."),
    ("He fought in World War II.", "He fought in WWII, or WW2, and not in «WWI»."),
]


@pytest.mark.parametrize(("document", "marked"), CASES)
def test_just_the_unsupported_names_are_flagged(document, marked):
    assert flagged(document, marked) == marked


def test_paper_keeps_the_recognisers_list_and_so_does_the_count_per_summary():
    summary = "They are discussing the Kenya-Peru match and Parkinson's disease."
    result = factsum_jax.score(["A match."], [summary])
    by_paper, by_strict = (result[m]["counts"]["hypothesis_entities"] for m in ("paper", "strict"))
    assert result["entities_per_summary"] == by_paper < by_strict == 3


def test_a_missed_name_counts_under_names_and_not_under_one_type():
    arguments = "He is ill.", "He has been diagnosed with Parkinson's disease."
    assert not factsum_jax.check(*arguments, types="names").supported
    assert factsum_jax.check(*arguments, types="PERSON").supported


@pytest.mark.parametrize(
    ("word", "ordinary", "proper"),
    [
        ("Denies", True, False),
        ("Colour", True, False),
        ("Nontender", True, False),
        ("Hyperlipidemia", True, False),
        ("Bill", True, True),
        ("Berlin", False, True),
        ("Harwick", False, False),
    ],
)
def test_the_dictionary_tells_words_from_names(word, ordinary, proper):
    assert (is_ordinary(word), is_proper(word)) == (ordinary, proper)


def joined(pieces):
    return st.lists(st.sampled_from(pieces), max_size=10).map("".join)


@given(joined(["a", "s", "d", "ll", "Ab", "é", "1", "'", "’", ".", ",", "_", "&", "-", " ", "\n"]))
def test_the_quick_pattern_finds_the_same_words(text):
    _, general = words._WORD.pattern.split("# Only for speed.\n    |")
    assert words._WORD.split(text) == regex.split(f"({general}", text, flags=words._WORD.flags)


NAMES = ["York", "Sudan", "Guinea", "US", "Smith", "the Bank of York"]


@given(
    st.sampled_from(NAMES),
    joined([*NAMES, "New ", "South ", " Bissau", "O'", "'s", ".", "A", " ", " ", "\n", '"', "("]),
    st.sampled_from(["PERSON", "ORG", "GPE", "MISC"]),
)
def test_what_is_found_verbatim_the_rules_find_too(name, text, label):
    if quick := verbatim(name, text, label):
        assert set(quick.spans) <= set(strict(name, text, label).spans)
