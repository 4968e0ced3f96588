"""Repairing a reference, by `factsum filter --repair`. All the texts are model-written."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import factsum_jax
from factsum_jax.corpus.examples import Pair
from factsum_jax.records.preparing.references import check_references
from factsum_jax.settings.schema import DataConfig
from tests.helpers import read_rows, write_rows

SOURCE = (
    "Okafor, 24, scored for Kelby as the council opened a stadium. Ms Lindqvist, a minister, "
    "praised van Dalen and the court. Mitchell-Reyes watched with Priya in Oslo. Ms Lindqvist "
    "blamed the government. It rained."
)
SETTINGS = DataConfig()


def repaired(summary, source=SOURCE, settings=SETTINGS):
    return check_references(settings, [Pair(0, source, summary)], [source])[0].repaired.text


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("Daniel Okafor has scored.", "Okafor has scored."),
        ("Fans praised Daniel Okafor's goal.", "Fans praised Okafor's goal."),
        ("Fans praised Ruud van Dalen.", "Fans praised van Dalen."),
        ("Fans met Anna Mitchell-Reyes.", "Fans met Mitchell-Reyes."),
        ("Fans met Priya Raman.", "Fans met Priya."),
        ("Fans cheered Kelby Rovers FC.", "Fans cheered Kelby."),
        ("Two men have been arrested.", "Men have been arrested."),
        ("Okafor has donated £500 to the council.", "Okafor has donated money to the council."),
        ("A painting has been sold for £4m.", "A painting has been sold."),
        ("A singer has died, aged 80.", "A singer has died."),
        ("A man died two weeks after a crash.", "A man died after a crash."),
        ("A man was freed after 13 years in jail.", "A man was freed after years in jail."),
        ("Leeds striker Okafor has resigned.", "Striker Okafor has resigned."),
        ("Nobody was hurt after a bus crashed in Glasgow.", "Nobody was hurt after a bus crashed."),
        ("2. **Goals:** Daniel Okafor scored in Glasgow.", "2. **Goals:** Okafor scored."),
        ("Fans met Dame Karin Lindqvist.", "Fans met Lindqvist."),
        (
            "The Home Secretary Karin Lindqvist has resigned.",
            "Home Secretary Lindqvist has resigned.",
        ),
        ("A man was hurt in Glasgow.", "A man was hurt."),
        ("In March, a man was hurt.", "A man was hurt."),
        ("A Hampshire inn has closed.", "An inn has closed."),
        ("An Edinburgh worker has resigned.", "A worker has resigned."),
        ("A 38-year-old man was jailed for five years.", "A man was jailed."),
        ("Kelby celebrated a 3-1 win.", "Kelby celebrated a win."),
        ("Kelby have signed Okafor on a two-year deal.", "Kelby have signed Okafor."),
        ("Kelby enjoyed a victory over Leeds.", "Kelby enjoyed a victory."),
        ("He was fined £500 after the match.", "He was fined after the match."),
        ("Police arrested a man, 45, on Monday. Fans wept.", "Police arrested a man. Fans wept."),
        ("Kelby defender Tom Hale's goal won it.", "The Kelby defender's goal won it."),
        ("The coach, Tom Hale, 24, resigned.", "The coach, 24, resigned."),
        ("He joined the club (in 2019).", "He joined the club."),
        ("A match, in Glasgow, was cancelled.", "A match was cancelled."),
        ("> In March, sales rose.", "> Sales rose."),
        ("In March, mRNA sales rose.", "mRNA sales rose."),
        ("He caught hepatitis A in 2019 after a trip.", "He caught hepatitis A after a trip."),
        ("A 38-year-old uninsured driver has died.", "An uninsured driver has died."),
        ("The stadium cost a fortune (£4m).", "The stadium cost a fortune."),
        ("The coach, Tom Hale, has resigned.", "The coach has resigned."),
        ("Kelby striker Tom Hale has resigned.", "The Kelby striker has resigned."),
        ("Peru's government has fallen.", "The government has fallen."),
        ("Fans have sued Bristol City Council.", "Fans have sued the council."),
        ("The party leader Karin Lindqvist has spoken.", "Party leader Lindqvist has spoken."),
        ("A man was arrested in the U.S.", "A man was arrested."),
        ("A 38-year-old man has denied murder.", "A man has denied murder."),
        ("He was sidelined for two years.", "He was sidelined."),
        ("It rained.\n  Daniel Okafor scored.\n", "It rained.\n  Okafor scored.\n"),
    ],
)
def test_what_can_go_is_shortened_or_taken_out(summary, expected):
    assert repaired(summary) == expected


@pytest.mark.parametrize(
    "summary",
    [
        "Okafor has scored in Oslo.",
        "Tom Hale has scored.",
        "Fans have visited Glasgow.",
        "The firm is based in Glasgow.",
        "It is the biggest stadium in Scotland.",
        "Okafor will not play in Glasgow.",
        "A man stole the cup, the BBC has said.",
        "Kelby lead by a margin of 11 points.",
        "He was given 5 mg.",
        "He reached the third round.",
        "Storms hit Glasgow and Leeds.",
        "Fans have sued the Duke of Oslo.",
        "Five men and a woman have been charged.",
        "She has type 2 diabetes and a stage 4 cancer.",
        "She has Parkinson's disease.",
        "Take two tablets.",
        "Hold the drug for 48 hours after the scan.",
        "Nobody was killed in Glasgow.",
        "The drug is banned in France.",
        "Revenue fell in Europe but rose in Asia.",
        "Nine out of 10 doctors agree.",
        "The firm, which opened in 1990, has closed.",
        "Leeds Crown Court has overruled York Crown Court.",
        "Fans have visited North Oslo.",
        # The claim would be wider.
        "The council does not fund any local Catholic schools.",
        "Catholic schools will not open.",
        "She is the first woman to win a Nobel prize.",
        "He has not met France's president.",
        "In Glasgow, nobody was hurt.",
        "The government has banned Chinese imports.",
        "Gambling is a crime in Uganda.",
        "All schools in Scotland will close.",
        "The shop is closed on Sundays.",
        "Fewer than 10 patients responded to the drug.",
        "The law denied Catholic workers the vote.",
        "The law gave Catholic workers the vote.",
        "Cyclists in Scotland must wear helmets.",
        "A driver in Scotland must pay a toll.",
        "A Scottish driver pays a toll.",
        "Scottish house prices have risen.",
        "The Scottish unemployment rate has fallen.",
        "Sales rose in Europe.",
        "The company has closed in Russia.",
        "The company made a loss in Europe.",
        "The hospital admitted 0 patients.",
        "Okafor received zero votes.",
        "A petition has reached more than 10,000 signatures.",
        "Tribute was paid to a Kelby GP and her husband.",
        "Okafor was hit by a Molotov cocktail.",
        "Okafor was bitten by a Komodo dragon.",
        "Okafor was bitten by a Tasmanian devil.",
        "Unemployment fell in Spain.",
        "Teachers in Scotland have voted to strike.",
        "Teachers have gone on strike in Scotland.",
        "Drivers who parked in Glasgow were fined.",
        "The medicine is harmless at 20 mg.",
        "The medicine was harmless in a 20-mg dose.",
        "Patients should rest after taking a 20-mg tablet.",
        "Okafor will resign if he loses in Glasgow.",
        "Okafor would have won in Glasgow.",
        "Had he played in Glasgow, Kelby would have won.",
        "Did Okafor score in Glasgow?",
        "Okafor left before a Glasgow court ruled.",
        "Okafor refused to play in Glasgow.",
        "Okafor has been allowed to drive in France.",
        "Okafor has lost his right to work in France.",
        "Okafor was barred from a Glasgow stadium.",
        "Okafor denied that he had met a Russian spy.",
        "Okafor asked whether a Russian spy had come.",
        "Okafor scored more goals in Glasgow.",
        "Okafor won his first title in Glasgow.",
        "Okafor last played in 2019.",
        "Okafor has only played in Glasgow.",
        "Okafor has lived in Glasgow.",
        "The stadium will close on Sunday.",
        "The stadium has been closed since 2019.",
        "Forty members voted against the stadium.",
        "Five schools in Oslo have been closed.",
        "The council cut its staff to 40 people.",
        "Up to 40 people were hurt.",
        "The council has opened a four-day week.",
        "Okafor's England career has ended.",
        'Okafor said: "We won in Glasgow."',
        "Kelby has criticised the French government.",
        "Kelby have hired Leeds chairman Okafor.",
        "Okafor and Tom Hale have married.",
        "Glasgow and Oslo have merged.",
        # Two things would become one.
        "The French president has met the German president.",
        "The president of France has met the president of Peru.",
        "The government has criticised China's government.",
        "Sales rose in Europe and fell in Asia.",
        "Unemployment in Spain is higher than in Germany.",
        "Oslo United beat Oslo Rovers.",
        "Fans cheered Oslo Rovers FC.",
        # The rest would be no sentence, or two without a stop.
        "He has 20 years' experience.",
        "He was banned for two years.",
        "A man was jailed for shooting dead three people.",
        "Peru's former government has been blamed.",
        "He left about a two-inch gap.",
        "His ban has been reduced by two weeks after an appeal.",
        "Thieves have stolen a plastic baby Jesus.",
        "A shop lost money over the Easter period.",
        "The computers of three hospitals have been infected.",
        "A man is selling a flag, said to have been flown at Waterloo.",
        "Okafor claimed 5-40 for Kelby.",
        "Glasgow man Okafor has resigned.",
        "Okafor has joined Dutch side Kelby.",
        "She has Crohn's colitis.",
        "Okafor grew up in Lagos.",
        "They named their son Tom Hale.",
        "A man was jailed in the U.S. He will appeal.",
    ],
)
def test_what_the_sentence_needs_is_left(summary):
    assert repaired(summary) == summary


def test_a_name_is_not_cut_down_to_an_ordinary_word_or_a_part_of_another():
    source = "Loyal guests came. Stockport County lost."
    for summary in "Fans watched Kelby Loyal.", "Fans watched Derby County.":
        assert repaired(summary, source) == summary


@pytest.mark.parametrize(
    ("summary", "source"),
    [
        ("John Smith has been charged.", "Police spoke to Mary Smith. Smith wept."),
        ("Greta Brandt has spoken.", "Mr Brandt spoke. Mr Brandt left."),
        ("Hugo Brandt has spoken.", "Mrs Brandt spoke. Mrs Brandt left."),
        ("Robin Brandt has spoken.", "Mr Brandt spoke."),
        ("Robin Brandt says she has won.", "Mr Brandt spoke. Mr Brandt left."),
        ("Hugo Brandt has spoken.", "Mr Brandt spoke. Mrs Brandt left."),
        ("Hugo Brandt has praised his father.", "Mr Brandt spoke. Mr Brandt left."),
        ("Hugo Lincoln has spoken.", "Talks were held in Lincoln."),
        ("Hugo Brandt has spoken.", "Sales at Brandt Motors fell, and Brandt cut jobs."),
        ("Hugo Brandt Jr has spoken.", "Police met Otto Brant Jr. today, and Jr. wept."),
        ("Mercedes Formula 1 boss Lee has quit.", "Lee has quit as boss at Mercedes, he said."),
        ("Peru's economy has grown.", "It was a good year for the economy."),
        ("Prince Hugo has spoken.", "It pleased the Prince very much."),
        ("Scottish Labour has lost.", "It was a bad night for Labour and its allies."),
    ],
)
def test_a_name_is_not_shortened_into_another(summary, source):
    assert repaired(summary, source) == summary


def test_a_name_keeps_its_capital_when_it_no_longer_opens_the_sentence():
    result = repaired("Arsenal striker Tom Hale has resigned.", "A striker has left Arsenal.")
    assert result == "The Arsenal striker has resigned."


def test_with_no_parser_names_are_still_shortened(tmp_path):
    (terms := tmp_path / "terms.txt").write_text("Daniel Okafor\tPERSON\nGlasgow\tGPE\n")
    settings = DataConfig(matcher="strict", ner=str(terms))
    assert repaired("Daniel Okafor won in Glasgow.", settings=settings) == "Okafor won in Glasgow."


PROSE = "Daniel Okafor the The in of 's , . ( ) \" 3-1 Glasgow a man Sir Council won"
WORDS = [*PROSE.split(), "\n"]


@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=14))
def test_a_repair_adds_no_word_but_an_article(words):
    summary = " ".join(words).replace(" ,", ",").replace(" 's", "'s")
    added = set(repaired(summary).lower().split()) - {"the", "a", "an", "money"}
    assert all(word.strip(".,'s)(\"") in summary.lower() for word in added)


def test_the_command_writes_the_repaired_corpus_and_shows_each_edit(cli, tmp_path):
    summaries = ["It rained. Daniel Okafor scored in Glasgow.", "Tom Hale scored.", "It rained."]
    rows = [{"id": at, "document": SOURCE, "summary": text} for at, text in enumerate(summaries)]
    out, details, page = (tmp_path / name for name in ("out.jsonl", "edits.csv", "edits.html"))
    flags = "--repair", "--matcher=strict", "--details", details, "--report", page, "--json"
    status, shown, _ = cli("filter", write_rows(tmp_path / "in.jsonl", rows), "--out", out, *flags)
    result = json.loads(shown)
    assert (status, result["edits"], result["sentences_repaired"]) == (0, 2, 1)
    assert [row["summary"] for row in read_rows(out)] == ["It rained. Okafor scored.", "It rained."]
    table = list(csv.DictReader(details.read_text("utf-8-sig").splitlines()))
    assert [(row["action"], row["old"], row["new"]) for row in table] == [
        ("shortened", "Daniel Okafor", "Okafor"),
        ("removed", "in Glasgow", ""),
        ("dropped", "", ""),
    ]
    for row in table:
        assert summaries[int(row["id"])][int(row["start"]) : int(row["end"])] == row["entity"]
    cards = json.loads(page.read_text().partition('application/json">')[2].partition("</")[0])
    assert [card["system"] for card in cards] == ["repaired", "dropped"]
    assert [text for text, tag in cards[0]["edited"] if tag == "del"] == ["Daniel ", " in Glasgow"]
    assert "".join(text for text, tag in cards[0]["edited"] if tag != "del") == "Okafor scored."


def test_a_sentence_that_is_dropped_after_its_repair_is_not_counted_as_repaired(tmp_path):
    summary = "Daniel Okafor scored. Tom Hale scored in Glasgow. Okafor scored in Glasgow."
    source = write_rows(tmp_path / "in.jsonl", [{"document": SOURCE, "summary": summary}])
    out, details = tmp_path / "out.jsonl", tmp_path / "details.jsonl"
    options = {"overrides": {"data.matcher": "strict"}, "repair": True, "details": details}
    result = factsum_jax.filter_file(source, out=out, **options)
    assert read_rows(out)[0]["summary"] == "Okafor scored. Okafor scored."
    assert (result["sentences_kept"], result["sentences_repaired"], result["edits"]) == (2, 2, 2)
    assert [row["action"] for row in read_rows(details)] == ["shortened", "removed", "dropped"]


def test_without_the_flag_nothing_is_edited(tmp_path):
    rows = [{"document": SOURCE, "summary": "It rained. Daniel Okafor scored."}]
    source, out = write_rows(tmp_path / "in.jsonl", rows), tmp_path / "out.jsonl"
    result = factsum_jax.filter_file(source, out=out, overrides={"data.matcher": "strict"})
    assert (read_rows(out)[0]["summary"], "edits" in result) == ("It rained.", False)


def test_repair_takes_out_of_any_answer_what_is_unsupported():
    answer = "Summary:\n\n1. Tom Hale resigned.\n2. **Goals:** Daniel Okafor scored in Glasgow.\n"
    assert factsum_jax.repair(SOURCE, answer) == "Summary:\n\n1. **Goals:** Okafor scored.\n"
    assert factsum_jax.repair(SOURCE, "Okafor scored 3 goals.", types="names").endswith("3 goals.")
    assert factsum_jax.repair("Dana Whitlock spoke.", "Peter Whitlock spoke.") == ""


@pytest.mark.parametrize(
    "summary", ["", "Sorry, I cannot help.", "<think>Okafor", "Мэр открыл новый мост через реку."]
)
def test_repair_gives_nothing_for_what_cannot_be_judged(summary, caplog):
    assert factsum_jax.repair(SOURCE, summary) == ""
    assert "The summary" in caplog.text


@given(
    st.lists(st.sampled_from([*WORDS, "**", "- ", "Oslo", "scored."]), max_size=14).map(" ".join)
)
def test_what_repair_gives_passes_or_is_empty_and_what_passes_is_unchanged(summary):
    result = factsum_jax.repair(SOURCE, summary)
    assert not result or factsum_jax.check(SOURCE, result)
    assert result == summary or not factsum_jax.check(SOURCE, summary)
