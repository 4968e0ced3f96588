import json

import pytest

import factsum_jax
from factsum_jax.entities.reading.chat import looks_like_chat, read_answer
from tests.helpers import flagged, write_rows

PLAIN = "Ann Lee flew to Oslo. Norway welcomed her."


def body(text):
    return read_answer(text).body.replace("\n", " ")


@pytest.mark.parametrize(
    "text",
    [
        "- Ann Lee flew to Oslo\n- Norway welcomed her",
        "1. **Ann Lee** flew to *Oslo*.\n2. Norway welcomed her.",
        "• Ann Lee flew to Oslo.\r\n• Norway welcomed her.",
        "## Summary\n\nAnn Lee flew to [Oslo](https://example.com). `Norway` welcomed her.",
        f"Here is a summary: {PLAIN}",
        f"Sure! Here's a concise summary of the article:\n\n{PLAIN}",
        f"Here is a summary of the U.S. report of 10:30: {PLAIN}",
        f"Here is a summary\n{PLAIN}",
        f"The article can be summarized as follows: {PLAIN}",
        f"[THINK]Is it Paris?[/THINK]{PLAIN}",
        "Ann Lee flew to *Oslo*. Norway welcomed her.",
        "Ann Lee flew to Oslo. __Norway__ welcomed her.",
        f"**Summary:** {PLAIN}",
        f"TL;DR: {PLAIN}",
        f"<think>\nIs it Paris?\n</think>\n\n{PLAIN}",
        f"Is it Paris?</think>{PLAIN}",
        f"<summary>{PLAIN}</summary>",
        f"```markdown\n{PLAIN}\n```",
        f"> {PLAIN}",
        "Ann Lee flew to Oslo.<n>Norway welcomed her.",
        "Ann Lee flew to Oslo<q>Norway welcomed her",
        "<t> Ann Lee flew to Oslo. </t> <t> Norway welcomed her. </t>",
        "Ann Lee flew to Oslo. [X_SEP] Norway welcomed her.",
        f"<pad> {PLAIN}</s><pad><pad>",
        f"</s><s>{PLAIN}</s>",
        f"</s>en_XX {PLAIN}</s>",
        f"<|channel|>analysis<|message|>Paris?<|end|><|channel|>final<|message|>{PLAIN}<|return|>",
        f"<|im_start|>assistant\n{PLAIN}<|im_end|>",
        f"{PLAIN}\n\nLet me know if you need more detail!",
    ],
)
def test_what_a_chat_model_adds_is_noticed_and_removed(text):
    assert looks_like_chat(text)
    assert body(text) == PLAIN


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "M*A*S*H is back.",
        "2019. That was when Oslo flooded.",
        "Here is the news: it rained.",
        "Summary executions rose, the report says.",
        "Sure Start centres will close.",
        "2016 was warm, and 3 * 4 < 13 at AT&T.",
        "-5C was the low for snake_case_name.",
    ],
)
def test_a_plain_summary_is_left_alone(text):
    assert not looks_like_chat(text)
    assert body(text) == text


@pytest.mark.parametrize("gap", [" ", "\n"])
@pytest.mark.parametrize("text", ["Ann Lee landed at 10:30 in Oslo.", "Ann Lee said: we will."])
def test_a_preamble_ends_with_its_own_sentence(gap, text):
    assert body(f"Here is a summary of the article.{gap}{text}") == text


def test_a_bulleted_copy_scores_as_the_plain_one_unless_a_flag_says_not(cli, tmp_path):
    bulleted = "Here is a summary:\n* **Ann Lee** flew to Oslo\n* Norway welcomed her"
    row = {"document": "Ann Lee is in Oslo.", "reference": PLAIN}
    plain, chat = (
        write_rows(tmp_path / f"{n}.jsonl", [row | {"hypothesis": text}])
        for n, text in enumerate([PLAIN, bulleted])
    )
    _, out, _ = cli("score", plain, chat, "--json")
    first, second = json.loads(out)["systems"].values()
    assert second == first | {"chat_like_hypotheses": 1}
    assert cli("score", plain, chat, "--json", "--clean")[1] == out
    assert json.loads(cli("score", chat, "--json", "--no-clean")[1])["rouge"]["rouge1"] < 1


def test_a_marker_hides_no_name_from_check_and_moves_no_offset():
    marked = "<pad><s>Ann Lee flew to «Peru».<n>«Norway» paid «$5».</s>"
    assert flagged("Ann Lee flew to Oslo.", marked) == marked


def test_markers_end_sentences_for_rouge_and_are_cleaned_from_references_too():
    first, second = "A ferry left the port.", "Rain closed two roads."
    rows = [PLAIN], [f"{second}<n>{first}</s>"], [f"{first}<q>{second}"]
    cleaned = factsum_jax.score(*rows)
    assert (cleaned["rouge"]["rouge1"], cleaned["rouge"]["rougeLsum"]) == (1, 1)
    assert factsum_jax.score(*rows, clean=False)["rouge"]["rouge1"] < 1
