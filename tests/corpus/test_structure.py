"""Lists and objects inside a row, chats, batch APIs' files, and folders."""

import csv
import json

import numpy as np
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st

import factsum_jax
from factsum_jax import InputError
from factsum_jax.corpus.examples import Pair, read_articles
from factsum_jax.corpus.formats.printed import parsed
from factsum_jax.corpus.recipe import Recipe
from factsum_jax.corpus.source import Source
from factsum_jax.corpus.systems.join import join
from tests.corpus.test_reader import pairs
from tests.helpers import SAMPLE, read_rows, write_rows

OSLO, KENYA = "A ship left Oslo.", "It's wet in Kenya."
MAIL = json.dumps({"from": "Ann Lee", "subject": "Oslo", "text": "See you."})
DOCUMENTS = [{"id": "a", "document": OSLO}, {"id": "b", "document": KENYA}]


def write_csv(path, rows):
    """Prints each list or object as Python does, which is how pandas saves one."""
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return path


def examples(*paths, documents=None):
    joined = join(list(map(Source, paths)), documents and Source(documents), None, False)
    return [entry.example for entry in joined]


def chat(*texts, roles=("user", "assistant")):
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


TEXTS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=30)


@given(st.lists(TEXTS | st.none() | st.fixed_dictionaries({"text": TEXTS}), max_size=6))
def test_a_printed_list_is_the_list_again(items):
    printers = json.dumps, repr, lambda value: str(np.array(value, object))
    assert [parsed(show(items)) for show in printers] == [items] * 3
    nested = {"items": np.array(items, object), "score": float("nan")}
    assert parsed(repr(nested)) == {"items": items, "score": None}


@pytest.mark.parametrize("write", [write_rows, write_csv])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"document": [OSLO, KENYA]}, {"document": f"{OSLO} {KENYA}"}),
        ({"document": [["A", "ship"], ["A: hi", "B: hi"]]}, {"document": "A ship\nA: hi\nB: hi"}),
        ({"document": None, "hypothesis": None, "id": 1}, {"document": "", "hypotheses": [""]}),
        ({"hypothesis": [{"summary_text": KENYA}]}, {"hypotheses": [KENYA]}),
        ({"hypothesis": [{"generated_text": chat(OSLO, KENYA)}]}, {"hypotheses": [KENYA]}),
        ({"hypothesis": [OSLO, KENYA]}, {"hypotheses": [f"{OSLO}\n{KENYA}"]}),
        ({"references": [OSLO, None, KENYA]}, {"references": [OSLO, KENYA]}),
        ({"highlights": [OSLO, KENYA]}, {"references": [f"{OSLO}\n{KENYA}"]}),
        ({"Summary1": OSLO, "summary 2": KENYA}, {"references": [OSLO, KENYA]}),
        (
            {"hypothesis": [{"type": "text", "text": t} for t in ("A ship left ", "Oslo", ".")]},
            {"hypotheses": [OSLO]},
        ),
        ({"hypothesis": [{"type": "reasoning"}, *chat(KENYA)]}, {"hypotheses": [KENYA]}),
        ({"reference": OSLO, "summary1": KENYA}, {"references": [OSLO]}),
        ({"messages": chat(KENYA, KENYA)}, {"document": OSLO, "references": []}),
        *(({"document": t}, {"document": t}) for t in ("[1]", "[AP] Rain [sic]", '{"a": 1}', MAIL)),
    ],
)
def test_structure_reads_alike_from_json_and_printed_in_a_cell(tmp_path, write, fields, expected):
    name = "a.csv" if write is write_csv else "a.jsonl"
    (found,) = examples(write(tmp_path / name, [{"document": OSLO, "hypothesis": OSLO} | fields]))
    assert found._asdict().items() >= expected.items()


def test_structure_with_no_one_text_is_asked_about(cli, tmp_path):
    rows = [{"document": OSLO, "output": {"text": OSLO, "model": "Kenya"}}]
    status, _, err = cli("score", write_rows(tmp_path / "a.jsonl", rows))
    assert (status, "--hypothesis-column output.text" in err) == (2, True)
    assert "output.text" in cli("score", write_csv(tmp_path / "a.csv", rows))[2]
    for name in "a.jsonl", "a.csv":
        result = factsum_jax.score_file(tmp_path / name, columns={"hypothesis": "Output.text"})
        assert result["strict"]["precision_source"] == 1
    with pytest.raises(InputError, match=r'no "output\.txt" field'):
        factsum_jax.score_file(tmp_path / "a.jsonl", columns={"hypothesis": "output.txt"})


def test_a_reference_list_is_read_either_way_and_the_way_is_said(cli, tmp_path):
    both = f"{OSLO}\n{KENYA}"
    rows = [{"document": both, "summary": [OSLO, KENYA], "output": both}]
    path, kept = write_rows(tmp_path / "a.jsonl", rows), tmp_path / "kept.jsonl"
    for flags, said, is_whole in (
        ([], "references", False),
        (["--reference-list=sentences"], "sentences", True),
    ):
        _, out, err = cli("score", path, "--json", *flags)
        result = json.loads(out)
        assert (result["reference_list"], result["rouge"]["rouge1"] == 1) == (said, is_whole)
        assert ("several references" in err) != is_whole
    assert "--reference-list sentences" in cli("filter", path, "--out", kept)[2]
    assert cli("filter", path, "--out", kept, "--reference-list=sentences")[0] == 0
    assert read_rows(kept)[0]["summary"] == both


ROWS = [{"document": text, "summary": text.upper()} for text in (OSLO, KENYA)]
FRAMES = {
    "columns": {key: {str(at): row[key] for at, row in enumerate(ROWS)} for key in ROWS[0]},
    "index": dict(enumerate(ROWS)),
    "split": {"columns": [*ROWS[0]], "index": [0, 1], "data": [[*r.values()] for r in ROWS]},
    "table": {"schema": {"fields": []}, "data": ROWS},
    "lists": {key: [row[key] for row in ROWS] for key in ROWS[0]},
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", FRAMES)
def test_a_data_frames_json_is_its_rows(tmp_path, orient, indent):
    (tmp_path / "a.json").write_text(json.dumps(FRAMES[orient], indent=indent))
    assert pairs(tmp_path / "a.json") == [Pair(n, *r.values()) for n, r in enumerate(ROWS, 1)]


def test_a_null_is_skipped_and_counted(tmp_path):
    rows = [*ROWS, {"document": OSLO, "summary": None}, {"document": None, "summary": OSLO}]
    result = factsum_jax.filter_file(write_rows(tmp_path / "a.jsonl", rows), out=tmp_path / "out")
    assert result["skipped"] == {"empty summary": 1, "empty document": 1}


CHATS = {
    "openai": lambda a, b: {
        "messages": chat("Be brief.", a, b, roles=["system", "user", "assistant"])
    },
    "parts": lambda a, b: {"messages": chat(*([{"type": "text", "text": t}] for t in (a, b)))},
    "sharegpt": lambda a, b: {
        "conversations": [{"from": "human", "value": a}, {"from": "gpt", "value": b}]
    },
    "trl": lambda a, b: {"prompt": chat(a), "completion": chat(b, roles=["assistant"])},
    "gemini": lambda a, b: {
        "request": {"contents": [{"parts": [{"text": a, "fileData": None}]}]},
        "response": {"candidates": [{"content": {"parts": [{"text": b}]}}]},
    },
    "plain": lambda a, b: {"prompt": a, "completion": b},
}


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
@pytest.mark.parametrize("form", CHATS)
def test_a_chat_is_a_document_and_its_summary(tmp_path, form, name):
    write = write_csv if name == "a.csv" else write_rows
    rows = [(1, OSLO, KENYA), (2, KENYA, OSLO)]
    path = write(tmp_path / name, [CHATS[form](*row[1:]) for row in rows])
    assert pairs(path) == [Pair(*row) for row in rows]
    assert examples(path) == [(id, document, [], [summary]) for id, document, summary in rows]
    assert [article[:3] for article in read_articles(Source(path), Recipe())] == rows


def test_a_chat_never_supports_its_own_answer(tmp_path):
    path = write_rows(tmp_path / "a.jsonl", [{"messages": chat(OSLO, KENYA)}])
    assert pairs(path, {"document": "messages", "reference": "messages"}) == [Pair(1, OSLO, KENYA)]
    for columns in {"document": "messages"}, {"hypothesis": "messages[-1].content"}:
        result = factsum_jax.score_file(path, columns=columns)
        assert (result["strict"]["precision_source"], result["has_references"]) == (0, False)


@pytest.mark.parametrize("form", ["openai", "sharegpt", "trl"])
def test_a_filtered_chat_is_still_a_chat(tmp_path, form):
    path = write_rows(tmp_path / "a.jsonl", [CHATS[form](OSLO, f"{OSLO} {KENYA}")])
    factsum_jax.filter_file(path, out=tmp_path / "out.jsonl")
    assert read_rows(tmp_path / "out.jsonl") == [CHATS[form](OSLO, OSLO) | {"id": 1}]


def openai(body, status=200):
    return {"response": {"status_code": status, "body": body}, "error": None}


THOUGHT = {"type": "thinking", "thinking": "Is it Peru?"}
BATCHES = {
    "chat": (
        lambda t: openai({"choices": [{"message": {"role": "assistant", "content": t}}]}),
        {"response": None, "error": {"code": "batch_expired"}},
    ),
    "responses": (
        lambda t: openai(
            {
                "output": [
                    {"type": "reasoning"},
                    *chat([{"type": "output_text", "text": t}], roles=["assistant"]),
                ]
            }
        ),
        openai({"error": {"message": "Too long."}}, 400),
    ),
    "anthropic": (
        lambda t: {
            "result": {
                "type": "succeeded",
                "message": {"content": [THOUGHT, {"type": "text", "text": t}]},
            }
        },
        {"result": {"type": "errored", "error": {}}},
    ),
    "gemini": (
        lambda t: {"response": {"candidates": [{"content": {"parts": [{"text": t}]}}]}},
        {"response": {"candidates": [{"finishReason": "SAFETY"}]}},
    ),
    "flat": (lambda t: {"output": t}, {"error": "timeout"}),
}


@pytest.mark.parametrize("form", BATCHES)
def test_a_batchs_answers_join_its_requests_and_failures_are_counted(tmp_path, form):
    answer, failure = BATCHES[form]
    texts = {"a": OSLO, "b": KENYA, "c": OSLO, "d": OSLO}
    asked = [
        {"custom_id": k, "body": {"model": "m", "messages": chat(t)}} for k, t in texts.items()
    ]
    given = {"c": failure, "b": answer(KENYA), "d": failure, "a": answer(OSLO)}
    rows = [{"id": f"req_{key}", "custom_id": key} | row for key, row in given.items()]
    requests, answers = (
        write_rows(tmp_path / "in.jsonl", asked),
        write_rows(tmp_path / "out.jsonl", rows),
    )
    found = examples(answers, documents=requests)
    assert found == [(k, t, [], [t if k in "ab" else ""]) for k, t in texts.items()]
    result = factsum_jax.score_file(answers, documents=requests)
    assert (result["failed_requests"], result["strict"]["precision_source"]) == (2, 1)
    assert "2 of the requests of out failed" in result["warnings"][0]


@pytest.mark.parametrize(
    ("ours", "theirs", "flags"),
    [
        ("id", "request_id", []),
        ("storyId", "key", []),
        ("id", "slug", ["slug"]),
        ("name", "slug", ["slug", "name"]),
    ],
)
def test_files_whose_ids_have_different_names_join_by_id(tmp_path, ours, theirs, flags):
    documents = [{ours: row["id"], "document": row["document"]} for row in DOCUMENTS]
    answers = [{theirs: r["id"], "model_id": "m", "output": r["document"]} for r in DOCUMENTS[::-1]]
    files = write_rows(tmp_path / "a.jsonl", answers), write_rows(tmp_path / "d.jsonl", documents)
    result = factsum_jax.score_file(files[0], documents=files[1], columns=flags and {"id": flags})
    assert result["strict"]["precision_source"] == 1
    by_order = factsum_jax.score_file(files[0], documents=files[1], columns={"id": ""})
    assert by_order["strict"]["precision_source"] == 0
    with pytest.raises(InputError, match='No file has a "typo" field'):
        factsum_jax.score_file(files[0], documents=files[1], columns={"id": "typo"})


def test_generate_takes_a_text_file_as_one_article_and_says_so(cli, tmp_path, small_model):
    story = f'Summary\n\n"Yes," he said, twice.\n\n{OSLO}'
    (path := tmp_path / "a.txt").write_bytes(f"\ufeff{story}\n".replace("\n", "\r\n").encode())
    out = tmp_path / "out.jsonl"
    _, _, err = cli("generate", path, "--model", small_model, "--max-length=6", "--out", out)
    assert [row["document"] for row in read_rows(out)] == [story]
    assert err.count("read as one document") == 1
    path.write_text(f"document\n{OSLO}\n{KENYA}\n")
    assert [article.document for article in read_articles(Source(path), Recipe())] == [OSLO, KENYA]


def test_a_folder_of_text_files_is_rows_that_join_by_name(cli, tmp_path):
    for folder in "articles", "answers":
        (tmp_path / folder).mkdir()
        for name, text in ("10.txt", KENYA), ("2.TXT", f"{OSLO}\nIt was late."), (".DS_Store", ""):
            (tmp_path / folder / name).write_text(text)
    (tmp_path / "answers" / "notes.docx").write_text("")
    found = examples(tmp_path / "answers", documents=tmp_path / "articles")
    assert [(e.id, [e.document] == e.hypotheses) for e in found] == [("2", True), ("10", True)]
    command = "score", tmp_path / "answers", "--documents", tmp_path / "articles"
    assert "1 other item(s) are not read" in cli(*command)[2]
    assert (
        "both an input and an output" in cli(*command, "--report", tmp_path / "answers/10.txt")[2]
    )
    with pytest.raises(InputError, match=r"no \.txt file"):
        pairs(tmp_path)


def save_to_disk(folder, *shards):
    folder.mkdir(parents=True)
    names = [f"data-{at:05d}-of-{len(shards):05d}.arrow" for at in range(len(shards))]
    for name, rows in zip(names, shards, strict=True):
        table = pyarrow.Table.from_pylist(rows)
        with pyarrow.ipc.new_stream(folder / name, table.schema) as writer:
            writer.write_table(table)
    (folder / "state.json").write_text(
        json.dumps({"_data_files": [{"filename": n} for n in names]})
    )


def test_a_saved_dataset_is_rows_and_brings_its_splits(tmp_path, small_config):
    rows, saved = read_rows(SAMPLE["train"]), tmp_path / "saved"
    numbered = [{"document": r["document"], "summary1": r["summary"], "summary2": ""} for r in rows]
    save_to_disk(saved / "train", rows[:4], rows[4:10])
    save_to_disk(saved / "test", numbered[10:13])
    (saved / "dataset_dict.json").write_text(json.dumps({"splits": ["train", "test"]}))
    assert pairs(saved / "train") == pairs(SAMPLE["train"])[:10]
    with pytest.raises(InputError, match="holds the splits train, test"):
        pairs(saved)
    splits = factsum_jax.prepare(saved, out=tmp_path / "data", config=small_config)["splits"]
    assert {name: split["pairs"] for name, split in splits.items()} == {
        "train": 9,
        "validation": 1,
        "test": 3,
    }


@pytest.mark.parametrize(("name", "write"), [("a.csv", write_csv), ("a.jsonl", write_rows)])
def test_a_list_that_is_read_as_text_draws_one_warning(cli, tmp_path, name, write):
    row = {"document": f"['{OSLO}', 'It was cut sho", "hypothesis": OSLO}
    status, _, err = cli("score", write(tmp_path / name, [row, row]))
    assert (status, err.count("is read as plain text")) == (0, 1)


@pytest.mark.parametrize("column", ["response", "output"])
def test_a_chat_with_a_models_answer_beside_it_holds_the_reference(tmp_path, column):
    path = write_rows(tmp_path / "a.jsonl", [{"messages": chat(OSLO, "Gold."), column: KENYA}])
    assert examples(path) == [(1, OSLO, ["Gold."], [KENYA])]


def test_a_dialogue_with_a_summary_beside_it_is_the_whole_document(tmp_path):
    turns = chat("Hi.", OSLO, "Thanks.", roles=["user", "assistant", "user"])
    path = write_rows(tmp_path / "a.jsonl", [{"messages": turns, "summary": OSLO}])
    assert pairs(path) == [Pair(1, f"user: Hi.\nassistant: {OSLO}\nuser: Thanks.", OSLO)]


@pytest.mark.parametrize("empty", ["", None])
def test_an_empty_answer_may_come_first(tmp_path, empty):
    chats = [{"messages": chat(OSLO, text)} for text in (empty, KENYA)]
    batch = [{"document": OSLO} | BATCHES["chat"][0](text) for text in (empty, KENYA)]
    for rows in chats, batch:
        found = examples(write_rows(tmp_path / "a.jsonl", rows))
        assert [example.hypotheses for example in found] == [[""], [KENYA]]


def test_a_column_that_may_only_number_the_rows_never_reorders_them(tmp_path):
    documents = [{"id": 1, "document": OSLO}, {"id": 0, "document": KENYA}]
    answers = [{"row_id": at, "output": row["document"]} for at, row in enumerate(documents)]
    files = write_rows(tmp_path / "a.jsonl", answers), write_rows(tmp_path / "d.jsonl", documents)
    with pytest.raises(InputError, match="--id-column row_id"):
        examples(files[0], documents=files[1])


def test_an_ordinary_id_wins_outside_a_batch_and_scores_are_no_references(tmp_path):
    row = {"id": "a", "custom_id": "b", "document": OSLO, "output": OSLO, "summary1": 0.5}
    assert examples(write_rows(tmp_path / "a.jsonl", [row])) == [("a", OSLO, [], [OSLO])]


@pytest.mark.parametrize("title", ["Article\n", "Text, lies and video"])
def test_a_title_is_no_header(tmp_path, title):
    (path := tmp_path / "a.txt").write_text(story := f'{title}\n"Yes," he said.\n{OSLO}')
    assert [article.document for article in read_articles(Source(path), Recipe())] == [story]


def test_a_marker_in_a_corpus_draws_a_warning(cli, tmp_path):
    path = write_rows(tmp_path / "a.jsonl", [{"document": OSLO, "summary": f"{OSLO}<n>It sank."}])
    assert "holds a marker" in cli("filter", path, "--out", tmp_path / "out")[2]
