"""The source is all that the model was given, less the text that every prompt shares."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import factsum_jax
from factsum_jax import InputError
from factsum_jax.corpus.chats.prompts import Exchange, Piece
from factsum_jax.corpus.chats.shared_text import SharedText
from factsum_jax.corpus.examples import read_articles
from factsum_jax.corpus.formats.printed import parsed
from factsum_jax.corpus.recipe import Recipe
from factsum_jax.corpus.source import Source
from factsum_jax.corpus.splits import survey
from tests.corpus.test_reader import pairs
from tests.corpus.test_structure import chat, write_csv
from tests.helpers import read_rows, write_rows

ROWS = [
    ("Who runs the mill?", "Edda Voss has run the mill at Tarn since 2019.", "Edda Voss runs it."),
    ("Who won?", "Rafe Quill won the race in Bergen.", "Rafe Quill of Peru won in Bergen."),
]
NOISE = "The road was closed."
EXAMPLE = "Example: Ilan Roth left Peru in 2004.\nSummary: Ilan Roth left Peru.\nNow this one:\n"
SYSTEM = ["system", "user", "assistant"]


def unsupported(tmp_path, rows, name="a.jsonl", **options):
    """Scores rows, and lists what is flagged in each summary."""
    path = (write_csv if name.endswith(".csv") else write_rows)(tmp_path / name, rows)
    factsum_jax.score_file(path, verdicts=tmp_path / "verdicts.jsonl", **options)
    return [row["unsupported"] for row in read_rows(tmp_path / "verdicts.jsonl")]


def with_a_tool(question, passage, answer):
    call = {"role": "assistant", "content": "I will ask Globex.", "tool_calls": [{"id": "Peru"}]}
    result = {"role": "tool", "content": json.dumps({"hits": [passage]})}
    return {"messages": [*chat(question), call, result, *chat(answer, roles=["assistant"])]}


FORMS = {
    "context": lambda q, p, a: {"input": q, "context": p, "output": a},
    "passages": lambda q, p, a: {"query": q, "passages": [NOISE, p], "answer": a},
    "numbered": lambda q, p, a: {"question": q, "context_1": NOISE, "context_2": p, "answer": a},
    "objects": lambda q, p, a: {
        "question": q,
        "docs": [{"id": "Peru", "text": t, "metadata": {"from": "Peru"}} for t in (NOISE, p)],
        "prediction": a,
    },
    "with scores": lambda q, p, a: {"question": q, "contexts": [[NOISE, 1], [p, 2]], "answer": a},
    "a printed chat": lambda q, p, a: {"messages": json.dumps(chat(p, a))},
    "a citation": lambda q, p, a: {"source": "Peru Inc.", "prompt": p, "completion": a},
    "a file's name": lambda q, p, a: {"document": "peru.pdf", "contexts": [p], "output": a},
    "a label": lambda q, p, a: {"source": "Peru news", "messages": chat(p, a)},
    "a label beside text": lambda q, p, a: {"source": "Peru news", "text": p, "output": a},
    "ideal context": lambda q, p, a: {
        "input": q,
        "retrieval_context": [p],
        "context": ["Rafe Quill is from Peru."],
        "actual_output": a,
    },
    "system turn": lambda q, p, a: {"messages": chat(f"Use this: {p}", q, a, roles=SYSTEM)},
    "system field": lambda q, p, a: {"system": p, "messages": chat(q, a)},
    "tool turn": with_a_tool,
    "example in a prompt": lambda q, p, a: {"prompt": EXAMPLE + p, "completion": a},
    "example after it": lambda q, p, a: {"input": f"{p}\n\n{EXAMPLE}", "output": a},
    "example as a system turn": lambda q, p, a: {"messages": chat(EXAMPLE, p, a, roles=SYSTEM)},
    "example as turns": lambda q, p, a: {
        "messages": [*chat("Ilan Roth left Peru.", "Ilan Roth left Chile."), *chat(p, a)]
    },
    "instruction": lambda q, p, a: {"instruction": EXAMPLE, "input": p, "output": a},
}


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
@pytest.mark.parametrize("form", FORMS)
def test_every_passage_supports_and_no_label_or_example_does(tmp_path, form, name):
    rows = [FORMS[form](*row) for row in ROWS]
    assert unsupported(tmp_path, rows, name) == [[], ["Peru"]]


@pytest.mark.parametrize("form", FORMS)
def test_the_filter_reads_the_same_source_and_changes_nothing_else(tmp_path, form):
    rows, out = [FORMS[form](*row) for row in ROWS], tmp_path / "out.jsonl"
    path = write_rows(tmp_path / "a.jsonl", rows)
    factsum_jax.filter_file(path, out=out, overrides={"data.matcher": "strict"})
    assert read_rows(out) == [{key: parsed(value) for key, value in rows[0].items()} | {"id": 1}]


@pytest.mark.parametrize("form", FORMS)
def test_training_and_generating_read_it_too(tmp_path, form):
    path = write_rows(tmp_path / "a.jsonl", [FORMS[form](*row) for row in ROWS])
    for read in pairs(path), read_articles(Source(path), Recipe()):
        for (_, passage, answer), row in zip(ROWS, read, strict=True):
            assert passage in row.document
            assert [text for text in ("Peru", answer) if text in row.document] == []


def test_a_question_is_part_of_what_was_given(tmp_path):
    row = {"question": "What did Edda Voss do?", "context": "She sold the mill."}
    assert unsupported(tmp_path, [row | {"answer": "Edda Voss sold the mill."}]) == [[]]


def test_a_models_answer_is_scored_and_not_the_gold_one_beside_it(tmp_path):
    rows = [{"context": p, "answer": p, "predicted_answer": a} for _, p, a in ROWS]
    assert unsupported(tmp_path, rows) == [[], ["Peru"]]


def test_the_reading_is_said(cli, tmp_path):
    path = write_rows(tmp_path / "a.jsonl", [FORMS["context"](*row) for row in ROWS])
    assert cli("score", path)[2].count('the source is read from "input" and "context"') == 1


HANDBOOK = "Edda Voss has run the mill at Tarn since 2019. Rafe Quill won the race in Bergen."


def test_a_text_that_all_share_is_the_source_if_the_rest_only_asks(tmp_path):
    rows = [{"messages": chat(HANDBOOK, q, a, roles=SYSTEM)} for q, _, a in ROWS]
    assert unsupported(tmp_path, rows) == [[], ["Peru"]]
    same = [{"prompt": HANDBOOK, "completion": answer} for *_, answer in ROWS]
    assert unsupported(tmp_path, same) == [[], ["Peru"]]


def test_shared_text_that_may_be_either_is_asked_about(tmp_path):
    readers = "For a child", "For a lawyer"
    rows = [
        {"prompt": f"Summarise this. {HANDBOOK}\n{reader}", "completion": answer}
        for reader, (*_, answer) in zip(readers, ROWS, strict=True)
    ]
    with pytest.raises(InputError, match=r"--shared-text source.*--shared-text instructions"):
        unsupported(tmp_path, rows)
    assert unsupported(tmp_path, rows, shared_text="source") == [[], ["Peru"]]
    assert unsupported(tmp_path, rows, shared_text="instructions")[0] == ["Edda Voss"]


def test_a_column_of_documents_keeps_what_they_share(tmp_path):
    rows = [
        {"document": f"This is Tarn Radio news. {p}", "output": "Tarn Radio"} for _, p, _ in ROWS
    ]
    assert unsupported(tmp_path, rows) == [[], []]


def test_reports_that_all_open_alike_keep_the_line_that_their_summaries_repeat(tmp_path):
    opening = "This is Tarn Radio at noon."
    rows = [{"input": f"{opening} {p}", "output": f"On Tarn Radio: {a}"} for _, p, a in ROWS]
    assert unsupported(tmp_path, rows) == [[], ["Peru"]]


def test_an_example_that_every_answer_copies_from_is_known_by_its_labels(tmp_path):
    template = "Texte: Ilan Roth left Peru.\nBref: He left Peru.\nTexte: {}\nBref:"
    rows = [{"prompt": template.format(p), "response": f"{p} It was in Peru."} for _, p, _ in ROWS]
    assert unsupported(tmp_path, rows) == [["Peru"], ["Peru"]]


def test_each_of_a_files_templates_is_found_and_an_odd_row_hides_none(tmp_path):
    people = "Edda Voss", "Rafe Quill", "Noor Haddad", "Piet Anker"
    rows = [
        {"prompt": f"{template}{name} painted the harbour.", "response": f"{name} painted in Peru."}
        for template in (EXAMPLE, "Summarise this in brief: ")
        for name in people
    ]
    rows.append({"prompt": "", "response": ""})
    assert unsupported(tmp_path, rows) == [["Peru"]] * 8 + [[]]


def test_a_models_earlier_turn_does_not_support_the_answer_beside_the_chat(tmp_path):
    history = [*chat(ROWS[1][1], ROWS[1][2]), *chat("Once more, please.")]
    assert unsupported(tmp_path, [{"messages": history, "response": ROWS[1][2]}]) == [["Peru"]]


def test_worked_examples_are_not_scored_when_the_source_is_given_apart(tmp_path):
    chats = [FORMS["example as turns"](*row) for row in ROWS]
    documents = [{"document": passage} for _, passage, _ in ROWS]
    path = write_rows(tmp_path / "d.jsonl", documents)
    assert unsupported(tmp_path, chats, documents=path) == [[], ["Peru"]]
    assert unsupported(tmp_path, list(map(dict.__or__, chats, documents))) == [[], ["Peru"]]


def test_evidence_is_placed_in_the_prompt_as_it_was_given(tmp_path):
    rows = [FORMS["example in a prompt"](*row) for row in ROWS]
    unsupported(tmp_path, rows, details=tmp_path / "details.jsonl")
    found = [row for row in read_rows(tmp_path / "details.jsonl") if row["supported"]]
    for row in found:
        prompt = rows[row["id"] - 1]["prompt"]
        assert prompt[row["evidence_start"] : row["evidence_end"]] == row["evidence"]
    assert found


def test_systems_that_retrieved_other_passages_are_each_checked_against_their_own(tmp_path):
    question, passage, answer = ROWS[0]
    files = [
        write_rows(
            tmp_path / f"{n}.jsonl", [{"query": question, "context": text, "answer": answer}]
        )
        for n, text in enumerate([passage, NOISE])
    ]
    assert [one["passed"] for one in factsum_jax.score_file(files)["systems"].values()] == [1, 0]


def test_a_table_keeps_the_heading_that_every_row_has(tmp_path):
    table = "Summarise the table below.\n| item | 2021 |\n|---|---|\n| sales | {} |"
    rows = [{"prompt": table.format(n), "response": f"Sales were {n} in 2021."} for n in (41, 57)]
    assert unsupported(tmp_path, rows) == [[], []]


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        (lambda q, p, a: {"input": q, "wiki_hit": p * 2, "output": a}, '"input" and "wiki_hit"'),
        (lambda q, p, a: {"text": f"{p} {a}", "messages": chat(p, a)}, '"text" and "messages"'),
        (lambda q, p, a: {"context": p, "answer": a, "gpt_answer": a}, '"answer" and "gpt_answer"'),
        (lambda q, p, a: {"source": "radio", "tape": p * 2, "output": a}, '"source" and "tape"'),
        (lambda q, p, a: {"input": q, "output": a}, "no text to work from"),
        (lambda q, p, a: {"messages": chat("Be kind.", q, a, roles=SYSTEM)}, "no text to work"),
    ],
)
def test_a_source_that_is_unclear_or_absent_is_refused(tmp_path, form, cause):
    with pytest.raises(InputError, match=cause):
        unsupported(tmp_path, [form(*row) for row in ROWS])


def test_named_columns_are_joined(tmp_path):
    rows = [{"a": "Edda Voss spoke.", "b": "It was in Tarn.", "output": "Edda Voss was in Tarn."}]
    assert unsupported(tmp_path, rows, columns={"document": ["a", "b"]}) == [[]]


def test_cutting_instructions_does_not_make_a_corpus_another(tmp_path):
    """So a run that was prepared with them goes on."""

    def content(form):
        rows = [form(f"Summarise this report: {p}", a) for _, p, a in [*ROWS, ("", NOISE, NOISE)]]
        source = Source(write_rows(tmp_path / "a.jsonl", rows))
        checked = survey({"train": [source]}, Recipe(), 0.3, 0)
        return [checked.describe(s) for s in ("train", "test")], next(checked.pairs())[1].document

    plain, whole = content(lambda text, answer: {"document": text, "summary": answer})
    chats, cut = content(lambda *texts: {"messages": chat("Be brief.", *texts, roles=SYSTEM)})
    assert (chats, whole) == (plain, f"Summarise this report: {cut}")


WORDS = st.lists(st.sampled_from(["ant", "bee", "Cat", "7"]), min_size=3, max_size=6).map(" ".join)


@given(WORDS, WORDS, st.lists(WORDS, min_size=2, max_size=4))
def test_a_template_is_taken_off_whatever_it_wraps(before, after, texts):
    documents = [f"{text} {number}." for number, text in enumerate(texts)]
    prompts = [[Piece(f"{before}:\n{document}\n{after}!", "prompt")] for document in documents]
    shared = SharedText.of(([Exchange(prompt)] for prompt in prompts), Source(__file__))
    assert [shared.remove(prompt)[0].text for prompt in prompts] == documents
