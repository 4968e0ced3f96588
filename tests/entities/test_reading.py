"""A text is read as a person sees it, and nothing that they see passes unread.

All texts here are model-written.
"""

import json
import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import factsum_jax
from factsum_jax import check
from factsum_jax.entities.reading.chat import read_answer
from factsum_jax.entities.reading.reader import read_text
from tests.helpers import SAMPLE, flagged, read_rows, write_rows


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ('{"a": "Zo\\u00eb.\\nSo \\"so\\"", "b": [4]}', 'a: Zoë.\nSo "so"\n\nb:\n\n4'),
        ("{'mainPoint': 'It\\'s cut o", "main point: It's cut o"),
        ("Fish &amp; chips &#163;4 <b>now</b> in <Oslo>", "Fish & chips £4 now in <Oslo>"),
        ("<table><tr><th>a</th><th>b</th></tr><tr><td>1</td><td>2</td></tr>", "a\tb\n1\t2"),
        (r"Take \(20\,\mu\text{g}\) of $3\times10^{4}$, or 5\%", "Take 20 μg of 3×10^4, or 5%"),
        (r"M\'alaga \cite{lee9} paid $4 and $5 \Oslo", r"Málaga  paid $4 and $5 \Oslo"),
        (
            "It cost $4\nmillion in\nMay, a mil-\nlion more.",
            "It cost $4 million in May, a million more.",
        ),
        ('a,b\n"c, d",1\n12,350', 'a\tb\n"c, d"\t1\n12\t350'),
        (r"See \href{http://a.b}{Lee} \textcolor{red}{now}\today", "See Lee now"),
        ("a;b\n1,5;2", "a\tb\n1,5\t2"),
        ("| a | b |\n|---|:-:|\n| c<br>d | e | f |", "a\tb\nc; d\te\tf"),
        (
            "Lee¹ won [2][3-5] in 2019.⁴ So[^a] did【1:0†x】 we [doc2].",
            "Lee won in 2019. So did we.",
        ),
        (
            "It is widely used.8 It came in 2019.12 Few knew.",
            "It is widely used. It came in 2019. Few knew.",
        ),
        ("1. Rest. 2. Walk, (3) run.", "Rest. Walk, run."),
        ("Goo\u200bgle\xa0and 𝐎𝐬𝐥𝐨", "Google and Oslo"),
        ("[a](http://x.org/7 'Oslo')", "a Oslo"),
    ],
)
def test_each_form_is_read_as_plain_text(given, read):
    assert read_text(given).text.strip() == read


@pytest.mark.parametrize(
    "text",
    [
        "The 95% CI [12, 18] held in [2019], over 90 m².",
        "Pain score: 8. No fever.\n\n75.",
        "Fuel $615\nWages $5,210",
        "It had 1,200 staff\nand 3,400 boats".replace("\n", ".\n"),
        "Ann: see you at 7\nbob: fine",
        "M*A*S*H costs 3*4*5, >5 in snake_case_name, at C:\\temp\\new.",
        "The index closed at 2019.8 Friday.",
    ],
)
def test_what_only_looks_like_a_mark_is_left(text):
    assert read_text(text) == (text, ())


MARKS = [
    "Ann",
    "Oslo",
    " ",
    "\n",
    "\n\n",
    "**",
    "- ",
    "1. ",
    "# ",
    "Summary:",
    "<think>",
    "</think>",
]
MARKS += [
    "[Oslo](http://Ann/1)",
    "&amp;",
    "`",
    "```\n",
    ".",
    "1",
    "\r\n",
    "> ",
    "|",
    ",",
    "é",
    "\t",
]
MARKS += ['{"a": "', '"}', "\\(", "{", "[1]", "<b>", "$", "_", "\\", "-"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(MARKS), max_size=12).map("".join))
def test_every_letter_of_a_reading_is_traced_to_itself_in_order(text):
    for reading in read_text(text), read_answer(text).reading:
        letters = list(re.finditer(r"[^\W_]", reading.text))
        spans = [reading.span(*letter.span()) for letter in letters]
        assert [text[start:end] for start, end in spans] == [letter[0] for letter in letters]
        assert spans == sorted(set(spans))


def cells(text, delimiter):
    words = text.replace(",", "").split()
    return [delimiter.join(words[at : at + 4]) for at in range(0, len(words), 4)]


# Each writes a summary in another form.
FORMS = {
    "plain": str,
    "preamble": "Sure! Here is a summary of {}:\n\nThat is all.".format,
    "farewell": "That is all. Let me know if you want more on {}".format,
    "label": "**{}:** that is all".format,
    "heading": lambda text: f"## {' '.join(w[0].upper() + w[1:] for w in text.split())}",
    "deep list": lambda text: "- " * 40 + text,
    "numbered list": lambda text: "\n".join(f"{n}. {x}" for n, x in enumerate(cells(text, " "), 1)),
    "surplus cells": lambda text: (
        "| a |\n|---|\n" + "\n".join(f"| {x} |" for x in cells(text, " | "))
    ),
    "rows": lambda text: "\n".join(cells(text, ",")),
    "unclosed tag": "That is all. <analysis> {}".format,
    "fence": "```text\n{}\n```".format,
    "link": "[{}](https://example.org)".format,
    "link's definition": '[a]: b "{}"'.format,
    "JSON": lambda text: json.dumps({"summary": "\n".join(cells(text, " "))}),
    "cut-off JSON": lambda text: json.dumps([{"summary": text}])[:-3],
    "HTML": "<div><!-- {} --></div>".format,
    "LaTeX": "\\(\\text{{{}}}\\)".format,
    "wrapped": lambda text: textwrap.fill(text, 30),
}
ROWS = [row for split in SAMPLE.values() for row in read_rows(split)]
ABSENT = ["Okonkwo", "Google", "Lisbon", "ZORBIX", "eBay", "B12", "7431", "$86.3", "67%", "730 mg"]


@settings(max_examples=600, deadline=None)
@given(st.sampled_from(ROWS), st.sampled_from(list(FORMS)), st.sampled_from(ABSENT), st.data())
def test_what_is_absent_is_flagged_between_any_two_words_in_any_form(row, form, absent, data):
    words = row["summary"].split()
    at = data.draw(st.integers(0, len(words)))
    summary = FORMS[form](" ".join([*words[:at], absent, *words[at:]]))
    start = summary.lower().index(absent.split()[0].lower())
    assert any(e.start <= start + 1 < e.end for e in check(row["document"], summary).unsupported)


@pytest.mark.parametrize("width", [35, 50, 72])
def test_wrapping_a_source_changes_no_verdict(width):
    for row in ROWS:
        wrapped = textwrap.fill(row["document"], width)
        assert flagged(wrapped, row["summary"]) == flagged(row["document"], row["summary"])


def test_evidence_is_a_span_of_the_source_as_it_was_given():
    document = json.dumps({"text": "**Zoë Lee**¹ paid $4.2\nmillion."})
    found = check(document, "Zoë Lee paid $4.2m.").entities
    assert [entity.evidence for entity in found] == ["Zo\\u00eb Lee", "$4.2\\nmillion"]
    assert factsum_jax.is_supported("Zoë Lee", document)


def test_only_a_closed_block_of_a_summary_is_set_aside_and_the_results_say_so():
    marked = "<think>Is it Peru?</think>It rained. </analysis> <scratchpad> «Oslo» flooded."
    assert flagged("It rained.", marked) == marked
    assert check("<analysis>Oslo flooded.</analysis>", "Oslo flooded.").supported
    result = factsum_jax.score(["It rained."] * 2, [marked, "It rained."], clean=True)
    assert result["reasoning_set_aside"] == 1


def test_the_filter_reads_both_texts_too(tmp_path):
    summary = "It took **50 mg** [1]. It took \\(50\\,\\text{mcg}\\) in M&aacute;laga."
    row = {"document": "In M&#225;laga it took 50\nmcg.", "summary": summary}
    overrides = {"data.matcher": "strict", "data.types": "names,numbers"}
    factsum_jax.filter_file(
        write_rows(tmp_path / "a.jsonl", [row]), out=tmp_path / "b.jsonl", overrides=overrides
    )
    assert read_rows(tmp_path / "b.jsonl")[0]["summary"] == summary.partition(". ")[2]
