"""Chat models' answers as references, in `filter` and `prepare`. The texts are model-written."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import factsum_jax
from factsum_jax.corpus.examples import as_pair, clean_pair
from factsum_jax.corpus.reader import read_rows as read_corpus
from factsum_jax.corpus.recipe import Recipe
from factsum_jax.entities.cutting.small_talk import without_small_talk
from factsum_jax.records.manifest import open_prepared
from factsum_jax.records.preparing.references import WithoutSmallTalk
from factsum_jax.settings.presets import PLAIN, load_config
from tests.helpers import read_rows, write_rows

DOCUMENT = (
    "Marta Quill opened the bridge in Oslo. Crowds crossed the bridge, and the tolls were waived. "
    "The Food and Drug Administration sent $4.2 million."
)
GOOD, ALSO, BAD = "Quill opened the bridge.", "The tolls were waived.", "Tom Hale objected."
RUSSIAN = {
    "document": "Мэр города открыл новый мост через реку, и жители прошли по нему пешком.",
    "summary": "Мэр открыл новый мост через реку.",
}


def filtered(tmp_path, *summaries, **options):
    """Returns what is left of each summary. A sound row keeps the corpus from being emptied."""
    rows = [{"document": DOCUMENT, "summary": text} for text in (*summaries, GOOD)]
    out = tmp_path / "out.jsonl"
    factsum_jax.filter_file(write_rows(tmp_path / "in.jsonl", rows), out=out, **options)
    kept = {row["id"]: row["summary"] for row in read_rows(out)}
    return [kept.get(at + 1, "") for at in range(len(summaries))]


@pytest.mark.parametrize(
    ("summary", "left"),
    [
        (f"Facts:\n1. {GOOD}\n2. {BAD}\n3. {ALSO}", f"Facts:\n1. {GOOD}\n2. {ALSO}"),
        (f"1. {BAD}\n2. {BAD}", ""),
        (f"1. {GOOD} 2. {BAD} 3. {ALSO}", f"1. {GOOD} 2. {ALSO}"),
        (f"**1. Cost**\n{BAD}\n\n**2. Tolls**\n{ALSO}", f"**1. Tolls**\n{ALSO}"),
        (f"- {BAD} {GOOD}\n- {BAD}\n\n{ALSO}", f"- {GOOD}\n\n{ALSO}"),
        (f"## Cost\n- {BAD}\n\n## Tolls\n- {ALSO}", f"## Tolls\n- {ALSO}"),
        (f"{GOOD} The critics were:\n- {BAD}\n\n{ALSO}", f"{GOOD}\n\n{ALSO}"),
        (f"- {GOOD}\n- **Tom Hale:**\n  - crossed the bridge", f"- {GOOD}"),
        (f"- **Cost.** {BAD}\n- {ALSO}", f"- {ALSO}"),
        (f"Here is a summary:\n\n{BAD}\n\nLet me know if you want more.", ""),
        (f"These 87 facts stand out:\n- {GOOD}", f"- {GOOD}"),
        (f"Claims that Tom Hale denied:\n- {GOOD}\n\n{ALSO}", ALSO),
        (f"## Planned for March\n- {GOOD}\n\n## Tolls\n- {ALSO}", f"## Tolls\n- {ALSO}"),
        (f"# Tom Hale's day\n\n{GOOD}", GOOD),
        (f"{GOOD}\nRumours: {BAD} {ALSO}", f"{GOOD}\nRumours: {ALSO}"),
        (f"- **Rumours:** {BAD} {ALSO}", f"- **Rumours:** {ALSO}"),
        (f"**1.** {GOOD}\n**2.** {BAD}\n**3.** {ALSO}", f"**1.** {GOOD}\n**2.** {ALSO}"),
        (f"Step 1: {BAD}\nStep 2: {GOOD}\nStep 3: {ALSO}", f"Step 1: {GOOD}\nStep 2: {ALSO}"),
        (f"{GOOD} Rome built a tunnel. It fell down. {ALSO}", f"{GOOD} {ALSO}"),
        (f"{GOOD} {BAD} Crowds said he lied. {ALSO}", f"{GOOD} {ALSO}"),
        (f"Here's what happened in Oslo:\n\n{BAD}\n\nI hope that was useful.", ""),
        (f"Summary of the Oslo bridge article\n\n{BAD}", ""),
        (f"{BAD}\n\nPlease let me know if you need anything else on the bridge tolls.", ""),
        (f"*{BAD} {GOOD}* *{ALSO} {BAD}*", f"*{GOOD}* *{ALSO}*"),
        (f"**{BAD} {GOOD}**", f"**{GOOD}**"),
        (f"<ul><li>{BAD}</li><li>{GOOD}</li></ul>", f"<ul><li>{GOOD}</li></ul>"),
        (f"```\n{GOOD}\n{BAD}\n```", f"```\n{GOOD}\n```"),
        (f"{GOOD}\n\n| who | what |\n|---|---|\n| Tom Hale | came. Left. |", GOOD),
        (f'{GOOD} Tom Hale said: "It is ugly. {ALSO}"', GOOD),
        (f"{GOOD} {BAD} He crossed the bridge. {ALSO}", f"{GOOD} {ALSO}"),
        (f"<think>Was it Rome?</think>\n{BAD} {GOOD}", f"<think>Was it Rome?</think>\n{GOOD}"),
        ("<think>Quill opened the", ""),
        ("Rate limit exceeded, please retry.", ""),
        (f"{BAD} Nobody minded much.", ""),
        ("Quill sent $97 billion.", ""),
    ],
)
def test_what_is_left_is_whole(tmp_path, summary, left):
    assert filtered(tmp_path, summary) == [left]


@pytest.mark.parametrize("write", [json.dumps, lambda v: json.dumps(v, indent=2), repr])
def test_what_is_left_of_json_is_json_in_the_same_layout(tmp_path, write):
    acts = [{"who": who, "did": "crossed"} for who in ("Tom Hale", "Quill")]
    answer = {"text": f"{BAD} {GOOD}\n- {BAD}\n- {ALSO}", "cost": 93, "acts": acts}
    left = {"text": f"{GOOD}\n- {ALSO}", "acts": acts[1:]}
    assert filtered(tmp_path, write(answer)) == [write(left)]


@pytest.mark.parametrize("separators", [None, (",", ":")])
@pytest.mark.parametrize(
    "form", [list, lambda texts: {"points": texts}, lambda texts: {t[:3].lower(): t for t in texts}]
)
def test_json_on_one_line_loses_only_the_faulty_string(tmp_path, form, separators):
    given, left = (
        json.dumps(form(texts), separators=separators)
        for texts in ([GOOD, BAD, ALSO], [GOOD, ALSO])
    )
    assert filtered(tmp_path, given) == [left]


def test_a_summary_that_passes_is_not_changed(tmp_path):
    sound = [
        "The FDA sent $4.2 million.",
        f"<think>Rome?</think>Sure! Here is a summary:\n\n* **Key Event:** {GOOD}  \n",
        json.dumps({"reasoning": "Tom Hale is not in it.", "summary": GOOD}),
    ]
    assert filtered(tmp_path, *sound) == sound
    assert filtered(tmp_path, sound[2], overrides={"data.clean": True}) == [GOOD]


def test_the_papers_filter_takes_the_text_as_it_is(tmp_path):
    summaries = "Here is a summary:\nRome objected.", "Quill sent $97 billion.", "Try again."
    assert filtered(tmp_path, *summaries, config="paper") == ["Here is a summary:", *summaries[1:]]


PIECES = [GOOD, ALSO, BAD, "\n", "\n\n", " ", "- ", "1. ", "2. ", "## ", "**", ":", "Summary:"]
PIECES += ['{"a": "', '"}', '", "b": ["', '"]}', "<p>", "</p>", "|", "<think>", "</think>", "\\n"]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join))
def test_any_text_is_left_alone_or_left_passing(tmp_path_factory, summary):
    (left,) = filtered(tmp_path_factory.mktemp("any"), summary)
    assert left == summary if factsum_jax.check(DOCUMENT, summary) else left != summary or not left
    assert not left or factsum_jax.check(DOCUMENT, left)
    assert set(without_small_talk(summary).lower()) <= {*summary.lower(), "\n", " "}


@pytest.mark.parametrize(
    ("name", "step"),
    [("chat_outputs/news", 3), ("labelled/diasumfact", 8), ("ectsum/validation", 12)],
)
def test_the_filter_and_check_agree_on_real_summaries(shared, tmp_path, name, step):
    with gzip.open(shared / f"{name}.jsonl.gz") as file:
        given = list(map(json.loads, file))[::step]
    pairs = [(row["document"], row.get("hypothesis") or row["summary"]) for row in given]
    rows = [{"id": at, "document": pair[0], "summary": pair[1]} for at, pair in enumerate(pairs)]
    factsum_jax.filter_file(write_rows(tmp_path / "in.jsonl", rows), out=tmp_path / "out.jsonl")
    kept = {row["id"]: row["summary"] for row in read_rows(tmp_path / "out.jsonl")}
    passing = {at for at, pair in enumerate(pairs) if factsum_jax.check(*pair)}
    assert passing == {at for at, summary in kept.items() if summary == pairs[at][1]}
    assert set() < passing < kept.keys()
    assert all(factsum_jax.check(pairs[at][0], kept[at]) for at in kept.keys() - passing)


def test_the_audit_gives_the_reason_for_a_sentence_with_no_fault_of_its_own(tmp_path):
    summaries = f"{GOOD}\n\nCritics:\n- {BAD}", "Rate limit exceeded, please retry."
    filtered(tmp_path, *summaries, details=tmp_path / "why.jsonl", report=tmp_path / "why.html")
    assert [(row["sentence"], row["reason"]) for row in read_rows(tmp_path / "why.jsonl")] == [
        ("Critics:", "depends"),
        (f"- {BAD}", "unsupported"),
        (summaries[1], "not_judged"),
    ]


@pytest.mark.parametrize(
    ("answer", "target"),
    [
        (f"Sure! Here is a summary:\n\n- **A:** {GOOD}\n\nI hope this helps!", f"- **A:** {GOOD}"),
        (f"Based solely on the provided text, the core facts are:\n\n1. {GOOD}", f"1. {GOOD}"),
        ("Based on the passage, the tolls were waived.", ALSO),
        (f"<think>\nRome?\n</think>\n\n**Summary:** {GOOD}", GOOD),
        (f"<summary>{GOOD}</summary>", GOOD),
        (f"{GOOD}<n>{ALSO}</s>", f"{GOOD}\n{ALSO}"),
        (f'Here is the summary:\n```json\n{{"thoughts": "Hm.", "summary": "{GOOD}"}}\n```', GOOD),
        ('{"reasoning": "Hm.", "who": "Quill", "n": 1}', '{"who": "Quill", "n": 1}'),
        ("Here is a summary:", ""),
        ("I'm sorry, but I can't summarize this article.", ""),
        (f"Here is a summary of the talk between Dr. Lee and J. Hale:\n\n{GOOD}", GOOD),
        (f"Here is a summary of Acme Corp.'s suit, Acme Inc. v. Hale:\n{GOOD}", GOOD),
        (f"Here is a summary of the report on Acme Inc. {GOOD}", GOOD),
        (f"Here is a summary of {'U.S. ' * 80}\n{GOOD}", None),
        (f"Here's a summary — {GOOD} {ALSO}", f"{GOOD} {ALSO}"),
        (f"Here is a summary of what was said - {GOOD}", GOOD),
        (f"Here is a summary of the Lee - Hale case:\n{GOOD}", GOOD),
        (f"Of course! I'd be happy to summarize it. Here is a summary:\n\n{GOOD}", GOOD),
        (
            f"Thanks for sharing. Here's a recap:\n{GOOD}\nLet me know if there's anything else.",
            GOOD,
        ),
        (f"Here is a summary:\n\n  - {GOOD}\n  - {ALSO}", f"- {GOOD}\n- {ALSO}"),
        (f"Here is a summary:\n\n---\n\n{GOOD}\n\n---\n\nLet me know if you want more.", GOOD),
        (
            "I cannot summarise it all, but tolls fell.",
            "I cannot summarise it all, but tolls fell.",
        ),
        ("Rest. Let me know if you get a fever.", "Rest. Let me know if you get a fever."),
        (f"- Summary: {GOOD}\n- {ALSO}\n", f"- Summary: {GOOD}\n- {ALSO}\n"),
        ("Based on the scan, she has a fracture. ", "Based on the scan, she has a fracture. "),
    ],
)
def test_a_target_is_the_summary_itself(answer, target):
    assert without_small_talk(answer) == (answer if target is None else target)


@pytest.mark.parametrize(("reason", "left"), [("length", GOOD), ("stop", f"{GOOD} The tolls")])
def test_a_response_that_was_cut_off_teaches_no_broken_sentence(tmp_path, reason, left):
    choice = {"message": {"role": "assistant", "content": f"{GOOD} The tolls"}}
    row = {"document": DOCUMENT, "summary": {"choices": [choice | {"finish_reason": reason}]}}
    (read,), recipe = read_corpus(write_rows(tmp_path / "in.jsonl", [row])), Recipe()
    assert clean_pair(as_pair(read, recipe), WithoutSmallTalk(recipe))[0].summary == left


def prepare(tmp_path, model, rows, config=None, **overrides):
    path, out = write_rows(tmp_path / "in.jsonl", rows), tmp_path / "data"
    options = {
        "config": config,
        "overrides": overrides | {"model": model, "data.drop_overlap": False},
    }
    factsum_jax.prepare(path, validation=path, test=path, out=out, **options)
    return open_prepared(out)


@pytest.mark.parametrize("config", [None, "paper"])
def test_prepare_teaches_no_lead_in_but_under_the_papers_method(tmp_path, small_model, config):
    answer = f"Here is a summary:\n\n1. {BAD}\n2. {GOOD}"
    turns = [{"role": "user", "content": DOCUMENT}, {"role": "assistant", "content": answer}]
    (record,) = prepare(tmp_path, small_model, [{"messages": turns}], config).split("test")
    if config:
        assert record.unfiltered.reference == answer
    else:
        assert record.unfiltered.reference == f"1. {BAD}\n2. {GOOD}"
        assert record.filtered.reference == f"1. {GOOD}"


def test_a_corpus_that_mostly_cannot_be_judged_is_not_filtered(cli, tmp_path):
    rows = [RUSSIAN, RUSSIAN, {"document": DOCUMENT, "summary": GOOD}]
    out = tmp_path / "out.jsonl"
    status, _, err = cli("filter", write_rows(tmp_path / "in.jsonl", rows), "--out", out)
    assert (status, out.exists()) == (2, False)
    assert all(words in err for words in ("2 of 3", "Russian", "--ner xx_ent_wiki_sm"))
    status, _, err = cli("filter", write_rows(tmp_path / "in.jsonl", rows[1:]), "--out", out)
    assert (status, "cannot be judged" in err, len(read_rows(out))) == (0, True, 1)


def test_nor_is_it_masked_but_it_may_be_trained_on_as_it_is(tmp_path, small_model, caplog):
    with pytest.raises(factsum_jax.InputError, match=r"xx_ent_wiki_sm.*--config\.mask=False"):
        prepare(tmp_path, small_model, [RUSSIAN])
    prepared = prepare(tmp_path, small_model, [RUSSIAN], **PLAIN)
    assert "1 of the summaries of the train split cannot be judged" in caplog.text
    with pytest.raises(factsum_jax.InputError, match="cannot be treated"):
        prepared.check_serves(load_config(None))
