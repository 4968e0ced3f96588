"""Figures are read by rules of their own. All texts here are model-written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import factsum_jax
from factsum_jax.entities.figures.matcher import evidence, stated_figures
from tests.helpers import flagged

ACCOUNTS = """The results follow (in millions, except per share amounts):

They are unaudited.

| | 2024 | 2023 |
|---|---|---|
| Sales | $812.4 | $790.1 |
| Costs | 2019 | 640 |
| Interest | $(44) | (39) |
| Margin (%) | 31 | 29 |
| Earnings per share | $1.15 | $1.02 |"""

# A document, and a summary in which just the figures in «guillemets» are unsupported.
CASES = [
    ("Revenue was $4 million.", "Revenue was «$900 billion»."),
    ("The flood came in 2019.", "The flood displaced «thousands»."),
    ("The flood came in March 2019.", "The flood displaced about «2,000» people."),
    ("Floods came from 2015 to 2019.", "They displaced more than «2,000» people."),
    ("The 2019 elections were close.", "About «2,000» voted."),
    ("The 2015-16 season ended.", "It drew «thousands»."),
    ("The flood came in 2000.", "It displaced «2,000» people."),
    ("The flood displaced 2019 people.", "It displaced about 2,000 people."),
    ("It was found in 1480 homes.", "It was found in nearly 1,500 homes."),
    ("The fee is 2000.", "The fee is 2,000."),
    ("No fewer than 300 died.", "At least 300 died."),
    ("No less than 300 died.", "Fewer than «300» died."),
    ("Not more than 300 died.", "Up to 300 died."),
    ("Not more than 300 died.", "More than «300» died."),
    ("The rate is two point twenty five percent.", "The rate is 2.25%."),
    ("The rate is two point twenty-five percent.", "The rate is «2.205%»."),
    ("Talks ended at COP28.", "Talks ended at «COP27»."),
    ("Sales were 5.2bn euros.", "Sales were €5.2 billion."),
    ("Sales were USD 5.2 million.", "Sales were $5.2M."),
    ("Sales were C$5 million.", "Sales were «US$5 million»."),
    ("It cost £3m.", "It cost 3 million pounds."),
    ("It cost £3m.", "It cost «$3m»."),
    ("The rate rose 25 basis points.", "The rate rose 0.25 percentage points."),
    ("The rate rose 25 basis points.", "The rate rose «25%»."),
    ("Margin was 12.46%.", "Margin was 12.5%."),
    ("Margin was 12.46%.", "Margin was 12%."),
    ("Margin was 12.46%.", "Margin was «13%»."),
    ("Sales fell 3%.", "Sales growth was -3%."),
    ("Growth was -0.3%.", "Growth was «0.3%»."),
    ("Growth was -0.3%.", "Output shrank 0.3%."),
    ("EPS was $(0.12).", "EPS was -$0.12."),
    ("EPS was $(0.12).", "It reported a loss of 12 cents a share."),
    ("EPS was $0.12.", "EPS was «-$0.12»."),
    ("It was minus 5 degrees Celsius.", "It was -5°C."),
    ("It was 5 degrees Celsius.", "It was «5°F»."),
    ("Take 1 g of it.", "Take 1000 mg of it."),
    ("Take 0.5 mg.", "Take «5 mg»."),
    ("Take .5 mg.", "Take 0.5 mg."),
    ("Take 2.5 mg.", "Take «5 mg»."),
    ("Take 5 mg/kg.", "Take «5 mg»."),
    ("Take 10 mL twice a day.", "Take 10 ml two times a day."),
    ("Take 10 mL once a day.", "Take 10 ml «twice» a day."),
    ("Take 10 units of insulin.", "Take «10 mg» of insulin."),
    ("Take fifty micrograms.", "Take 50 µg."),
    ("BP was 120 over 80.", "BP was 120/80."),
    ("BP was 120/80.", "BP was «140/80»."),
    ("He ran 5 km.", "He ran «5 miles»."),
    ("He ran 10 km.", "He ran about 6 miles."),
    ("Guidance is $1.20 to $1.30.", "Guidance is $1.20-$1.30."),
    ("Guidance is between $5 million and $6 million.", "Guidance is $5-6 million."),
    ("Guidance is $5 million to $6 million.", "Guidance is «$5-7 million»."),
    ("Growth of 5% to 7%.", "Growth of 5-7%."),
    ("It takes three to four weeks.", "It takes 3-4 weeks."),
    ("It takes three to four weeks.", "It takes «3-4 months»."),
    ("They won 2-1.", "They lost 1-2."),
    ("They won 2-1.", "They won «3-1»."),
    ("They won 71-64.", "They won 71–64."),
    ("They won 71-64.", "They won «71-65»."),
    ("They won two-nil.", "They won 2-0."),
    ("She is 34 years old.", "She is «43»."),
    ("She is 34 years old.", "The 34-year-old won."),
    ("She is 34 years old.", "She is in her 30s."),
    ("Orla Venn, 34, won.", "The «35-year-old» won."),
    ("It was her third win.", "It was her 3rd win."),
    ("It was her third win.", "It was her «second» win."),
    ("It was her second win.", "It was her «first» win."),
    ("She won twenty-one races.", "She won 21 races."),
    ("She won twenty-one races.", "She won «twelve» races."),
    ("A dozen came.", "12 came."),
    ("1,284 people came.", "More than 1,200 people came."),
    ("1,284 people came.", "Nearly 1,300 people came."),
    ("1,284 people came.", "More than «1,500» people came."),
    ("1,284 people came.", "Over a thousand people came."),
    ("287 people came.", "«300» people came."),
    ("Half of voters agreed.", "50% of voters agreed."),
    ("66% agreed.", "Two-thirds agreed."),
    ("20% agreed.", "One in five agreed."),
    ("20% agreed.", "«A third» of them agreed."),
    ("Third quarter sales rose.", "«Q4» sales rose."),
    ("In Q3 2021 sales rose.", "Third-quarter 2021 sales rose."),
    ("In fiscal 2021 sales rose.", "FY21 sales rose."),
    ("It opens on 5 March 2021.", "It opens on March 5, 2021."),
    ("It opens on 5 March 2021.", "It opens on «March 6, 2021»."),
    ("It opens on 5 March 2021.", "It opens on 2021-03-05."),
    ("It opens on Sept. 5.", "It opens in September."),
    ("It opens in June.", "It opens in «July»."),
    ("It opens on Friday.", "It opens on «Monday»."),
    ("It opened in 1994.", "It opened in the 1990s."),
    ("It opened in 1994.", "It opened in «1995»."),
    ("Prices may rise.", "Prices rose in «May»."),
    ("We meet at 3pm.", "They meet at 15:00."),
    ("We meet at 3pm.", "They meet at «3 a.m.»"),
    ("We meet at 3:30 pm.", "They meet at «3:00 pm»."),
    ("We meet at noon.", "They meet at 12 pm."),
    ("Lena: at 7?\nPiet: ok", "Lena and Piet meet at 7 pm."),
    ("It lasted two years.", "It lasted 24 months."),
    ("It lasted a decade.", "It lasted 10 years."),
    ("It lasted two years.", "It lasted «two months»."),
    ("The ferry was cancelled.", "1) The ferry was cancelled. 2) That is all."),
    ("The ferry was cancelled.", "Step 1: The ferry was cancelled.\n\n(Word count: 7)"),
    ("Pain is 8.", "Pain score: «7». No fever."),
    ("The firm has 5,000 staff.", "The firm has 5k staff."),
    ("The firm has 5 million users.", "The firm has «$5 million»."),
    ("Revenue was $5 million.", "It has «5 million» users."),
    ("It rose 15%.", "It added «15» sites."),
    ("The stock rose 2x.", "The stock rose «3»x."),
    ("Take point five milligrams.", "Take 0.5 mg, and not «5 mg»."),
    ("It opens 9am to 5pm.", "It opens 9:00 AM–5:00 PM."),
    ("We meet at half past seven.", "They meet at 7:30, and not «7:45»."),
    ("See you at 8 o'clock tonight.", "They meet at 8 pm, and not «8 am»."),
    ("It is stage three.", "It is stage III, and not stage «IV»."),
    ("We hired 12.", "Here are the top 3 takeaways:\n## 1. Staff\n### 1.1 Hires\nWe hired 12."),
    ("She drove at eighty miles per hour.", "She drove at 80 m.p.h. and got a second opinion."),
    ("It ordered 12 737 jets in the third quarter of 2020.", "It ordered 12 jets in Q3-20."),
    ("That was in January O eight.", "It was in 01/08."),
    ("The 0th", "It is the 0th."),
    ("Take fifty M G.", "Take 50 mg."),
    ("It is one twenty five over eighty.", "It is 125/80."),
    ("That was in nineteen ninety-four.", "It was in 1994, and not «1996»."),
    ("He smokes a pack and a half.", "He smokes 1-1/2 packs."),
    ("It took eight difficult months.", "It took eight months."),
    ("The fee is $2,000.", "The fee is $2\u202f000."),
    ("Sales were $20.0 million to $21.0 million.", "Sales were $20.0-$21.0 million."),
    ("It came on 5 May 2013. We left in 2014.", "It came on «5 May 2014»."),
    ("It came on 5 May. That was in 2014.", "It came on 5 May 2014."),
    ("Orla Venn won the first of three races.", "One day the two met, and at first it rained."),
    # Exponents.
    ("The count was 6.2 × 10⁹ a litre.", "It was 6.2 x 10^9, and not «6.2 × 10³»."),
    ("The rate was 2e-5.", "The rate was 0.00002, and not «2e-4»."),
    ("There were 10<sup>6</sup> cells.", "There were 1 million cells, and not «106»."),
    ("The flat has 90 m².", "The flat has 90 square metres."),
    # A bare number takes a unit only where it is about the same thing.
    ("Take ramipril 10 mg, and your pulse is 60.", "Take ramipril «60 mg»."),
    ("Doctor: How much ramipril?\nPatient: Ten.\nDoctor: Good.", "She takes ramipril 10 mg."),
    ("Doctor: And your age?\nPatient: Oh, yes. Forty two.", "A 42-year-old came."),
    ("Orla Venn, 34, was jailed.", "A woman will serve «34 years»."),
    ("Her score was 7.", "They meet at «7 pm»."),
    ("Take it twice a day.", "Come back in «two weeks»."),
    ("It is 130 over 85.", "It is 130/85, and not «85/130»."),
    ("The town has 342 families.", "The mill will shed «342» jobs."),
    ("It runs 300 shops.", "There are 300 stores."),
    ("BP 130/85, and SpO2 97.", "BP is 130/85 mmHg, not «85/130», and SpO2 is 97%."),
    ("[00:12:45] Hello.", "It has «45» staff."),
    ("It holds 2¹⁰ keys.", "It holds 1,024 keys, and not «2¹²»."),
    ("Two were hurt.", "Deaths: «1». Injured: 2. Missing: «3». The report has «450» words."),
    ("Day 1: arrival\nDay 2: tour", "The tour is on day 2."),
    ("The median age was 54 [41-63].", "Ages ran from 41 to 63 (Source 1), and 54 [«20-80»]."),
    ("The plane had 84 passengers.", "It carried 84 people."),
    # Directions.
    ("Sales rose 12%.", "Sales fell «12%»."),
    ("Sales saw a 12% drop.", "Sales grew by about «12%»."),
    ("Sales fell 12%.", "It was a «12%» increase."),
    ("Sales were up $4 million.", "Sales increased by $4 million, and the change was $4 million."),
    ("Sales rose 12% and costs fell 12%.", "Costs dropped 12%."),
    ("The rate fell to 5% from 6%.", "The rate had risen to 6%, but rose to «5%»."),
    ("It took nearly two years.", "It took more than «two years»."),
    ("It has nearly 250 cars.", "It has over 200 cars."),
    ("Sales were +12%.", "Sales fell sharply, by «12%», and plummeted «12%». Change: ▼ «12%»"),
    ("It made a loss of $5m.", "It made a profit of «$5m»."),
    ("At least 100 left.", "At most «100» left."),
    ("Give 5 mg/day for $9 a month.", "Give 5 mg daily, not «5 mg» an hour, for «$9» a year."),
    # Speech, and short units.
    ("It costs four pounds fifty.", "It costs £4.50."),
    ("It costs nine twenty dollars.", "It costs $9.20."),
    ("It is three and one-quarter miles.", "It is 3.25 miles."),
    ("She raised a quarter billion euros.", "She raised €250 million."),
    ("It took 90 minutes.", "It took 1 hour and 30 minutes, and not «1 hour 45 minutes»."),
    ("It shipped 75 t for ₹40 cr.", "It shipped 75 tonnes for ₹400 million."),
    ("The fee is CHF 12'500.", "The fee is CHF 12,500."),
    ("It came at 2021-06-09T14:05:00Z.", "It came at 2:05 pm on 9 June 2021."),
    # Tables.
    (ACCOUNTS, "Sales were $812.4 million in 2024, and not «$812.4», nor «$812.4 billion»."),
    (ACCOUNTS, "Costs were $2.02 billion, and not «£2.02 billion». The table says 812.4."),
    (ACCOUNTS, "Earnings were $1.15 a share, and not «$1.15 million»."),
    (ACCOUNTS, "Margin was 31%, and interest was $44 million."),
    (ACCOUNTS, "| Item | $bn |\n|---|---|\n| Sales | «812.4» |"),
    ("| | €'000 |\n|---|---|\n| Cash | 9,120 |", "Cash was €9.12 million, and not «€9,120»."),
    ("Costs (in thousands of dollars)\nRent $72\nFuel $18", "Rent was $72,000, and not «$18»."),
    ("Fees rose £2 (table in millions):\n| Rent | 14 |", "Rent was £14m, and not «$14m»."),
    ("Drug\tDose (mg)\nzinc\t1500", "Give 1500 mg, and not «1500 mcg»."),
    ("Drug     Dose (mg)\nzinc     50", "Give zinc 50 mg, and not «50 mcg»."),
    ("> Give zinc 50\n> mg daily.", "Give zinc «50 mcg»."),
    ("It rained.", "| # | Event |\n|---|---|\n| 1 | rain |\n| 2 | rain |"),
    ("drug,dose (mcg)\nVelotrin,75", "The dose is 75 mcg, and not «75 mg»."),
    ("| Glucose | 95 | mg/dL |\n| Sodium | 140 | mmol/L |", "It was 95 mg/dL, not «140 mg/dL»."),
    ('{"weight_kg": 81}', "He weighs 81 kg, and not «81 lb»."),
    ("The dose is 75 mcg.", "| Drug | Dose (mg) |\n|---|---|\n| this | «75» |"),
]


@pytest.mark.parametrize(("document", "marked"), CASES)
def test_just_the_unsupported_figures_are_flagged(document, marked):
    assert flagged(document, marked) == marked


@pytest.mark.parametrize(
    ("above", "head", "right"),
    [
        ("Figures are in millions of Canadian dollars.", "", "$75 million"),
        ("(Millions of yen)", "", "¥75 million"),
        ("In thousands (except share and per share data)", "", "$75,000"),
        ("All in US$ thousands, unaudited:", "", "$75,000"),
        ("($ in 000's)", "", "$75,000"),
        ("", "US$’m", "$75 million"),
        ("", "EUR million", "€75 million"),
        ("", "RMB’000", "RMB 75,000"),
        ("", "£bn", "£75 billion"),
        ("", "Rs crore", "Rs 750 million"),
        ("", "(in thousands, except share and per share data)", "$75,000"),
    ],
)
def test_a_scale_is_read_however_it_is_stated(above, head, right):
    document = f"{above}\n\n| | {head} |\n|---|---|\n| Sales (c) | 75 |"
    marked = f"Sales were {right}, and never «$75», nor «$75 trillion»."
    assert flagged(document, marked) == marked


def test_figures_have_spacys_labels():
    text = "On 5 May at 3 pm her third firm sold 40 boats of 2 tonnes for $5m, up 6%."
    assert [(figure.entity.text, figure.entity.label) for figure in stated_figures(text, "en")] == [
        ("5 May", "DATE"),
        ("3 pm", "TIME"),
        ("third", "ORDINAL"),
        ("40", "CARDINAL"),
        ("2 tonnes", "QUANTITY"),
        ("$5m", "MONEY"),
        ("6%", "PERCENT"),
    ]


@pytest.mark.parametrize(
    ("lang", "document", "right", "wrong"),
    [
        ("de", "Es waren 19,4 Milliarden Euro.", "19,4 Mrd. Euro", "19,4 Mio. Euro"),
        ("de", "Es waren drei Millionen Euro.", "3 Millionen Euro", "3 Millionen Dollar"),
        ("de", "Es waren 1.500 Euro.", "1500 Euro", "1,5 Euro"),
        ("fr", "Le 5 mars, 1 500 personnes.", "5 mars", "5 avril"),
        ("ru", "Это 5 миллионов рублей.", "5 млн рублей", "5 млрд рублей"),
    ],
)
def test_other_languages_have_their_own_words_and_marks(lang, document, right, wrong):
    (supported,), (unsupported,) = (stated_figures(text, lang) for text in (right, wrong))
    assert evidence(supported.needs, document, lang)
    assert not evidence(unsupported.needs, document, lang)


@pytest.mark.parametrize(
    ("entity", "label", "text", "expected"),
    [
        ("50 mg", None, "Take 50 mcg.", False),
        ("50 mg", None, "Take 0.05 g.", True),
        ("last week", "DATE", "It rained last week.", True),
        ("last week", "DATE", "It rained last year.", False),
        ("5 мая", "DATE", "Это было 5 июня.", False),
    ],
)
def test_a_figure_that_comes_alone_goes_by_the_same_rules(entity, label, text, expected):
    assert factsum_jax.is_supported(entity, text, label) is expected


@given(st.integers(1, 10**11), st.integers(1, 3))
def test_a_sum_supports_itself_rounded_and_not_a_tenth_of_that(value, decimals):
    document = f"It cost ${value + 10**9:,}."
    billions = (value + 10**9) / 10**9
    for number, expected in (billions, True), (billions / 10, False):
        (figure,) = stated_figures(f"${number:.{decimals}f} billion", "en")
        assert bool(evidence(figure.needs, document, "en")) is expected


PIECES = "5 20 2021 1,000 0.5 ٣ ½ one twenty second half May Q % $ mg m pm / - : . ( ) to of a and"
texts = st.lists(st.sampled_from([*PIECES.split(), *"   \n"]), max_size=14).map("".join)


@given(texts, st.sampled_from(["en", "de", "ru"]))
def test_any_text_supports_its_own_figures(text, lang):
    for entity, needs in stated_figures(text, lang):
        assert text[entity.start : entity.end] == entity.text != ""
        assert evidence(needs, text, lang)
