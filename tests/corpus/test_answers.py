"""All of a model's answer is scored, but not its reasoning. A row that failed is only one row."""

import json

import pytest

import factsum_jax
from factsum_jax import InputError
from tests.corpus.test_sources import unsupported
from tests.corpus.test_structure import chat, openai, write_csv
from tests.helpers import ROOT, read_rows, write_rows

WRITTEN = ROOT / "tests" / "written"
DOCUMENT, RIGHT, WRONG = "Edda Voss met Rafe Quill in Tarn.", "Edda Voss was in Tarn.", "In Peru."


def verdicts(tmp_path, path, **options):
    factsum_jax.score_file(path, verdicts=tmp_path / "verdicts.jsonl", **options)
    return read_rows(tmp_path / "verdicts.jsonl")


def choice(content, reason="stop", **more):
    return {"message": {"role": "assistant", "content": content, **more}, "finish_reason": reason}


def item(text, **more):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "content": content, **more}


def gemini(*parts, reason="STOP"):
    content = {"role": "model", "parts": list(parts)}
    return {"response": {"candidates": [{"content": content, "finishReason": reason}]}}


CALL = {"type": "tool_use", "id": "t", "name": "find", "input": {"place": "Peru"}}
ANSWERS = [
    (openai({"choices": [choice(RIGHT), choice(WRONG)]}), [[], ["names"]]),
    ({"choices": [{"text": WRONG, "index": 0}, {"text": RIGHT, "index": 1}]}, [["names"], []]),
    ({"output": [{"summary_text": RIGHT}, {"summary_text": WRONG}]}, [[], ["names"]]),
    (openai({"choices": [choice(RIGHT, reasoning_content=WRONG)]}), [[]]),
    (openai({"choices": [choice(None, refusal="No.")]}), [["failed"]]),
    (openai({"choices": [choice(None, "tool_calls", tool_calls=[CALL])]}), [["failed"]]),
    (openai({"choices": [choice(RIGHT, "content_filter")]}), [["failed"]]),
    (openai({"choices": [choice(RIGHT, "length")]}), [["cut_off"]]),
    (openai({"detail": "Bad gateway"}, 502), [["failed"]]),
    (openai({"output": [item(WRONG, phase="commentary"), item(RIGHT)]}), [[]]),
    (openai({"output": [item(RIGHT), item(WRONG)]}), [["names"]]),
    (openai({"status": "incomplete", "output": [item(RIGHT)]}), [["cut_off"]]),
    ({"role": "assistant", "content": [{"type": "text", "text": RIGHT}, CALL]}, [[]]),
    ({"result": {"type": "succeeded", "message": {"content": [CALL]}}}, [["failed"]]),
    (gemini({"text": "Edda Vo"}, {"text": "ss was in Tarn."}), [[]]),
    (gemini({"text": WRONG, "thought": True}, {"text": RIGHT}), [[]]),
    (gemini({"text": RIGHT}, reason="MAX_TOKENS"), [["cut_off"]]),
    (gemini({"functionCall": {"name": "find"}}), [["failed"]]),
    ({"message": {"role": "assistant", "content": RIGHT}, "done_reason": "length"}, [["cut_off"]]),
    ({"messages": [*chat(DOCUMENT, WRONG), *chat("Again.", RIGHT)]}, [["names"], []]),
    ({"output": RIGHT, "status": "incomplete"}, [[]]),
    ({"output": {"error": False, "results": [], "people": ["Ilan Roth"]}}, [["names"]]),
    ({"output": RIGHT, "finish_reason": "length"}, [["cut_off"]]),
    ({"output": RIGHT, "error": "none that the annotator saw"}, [[]]),
    ({"output": f"<think>{RIGHT}"}, [["cut_off"]]),
    ({"output": {"speaker": "Ilan Roth", "text": RIGHT}}, [["names"]]),
    ({"output": json.dumps({"speaker": "Ilan Roth", "text": RIGHT})}, [["names"]]),
    ({"output": [{"who": "Edda Voss"}, {"who": "Rafe Quill", "age": 44}]}, [["figures"]]),
    *(
        ({"output": {"type": kind, "status_code": 1, "who": "Ilan Roth"}}, [["names", "figures"]])
        for kind in ("sales_call", "legal_document", "message", "text", "error")
    ),
    (
        {"response": json.dumps({"created": 17, "choices": [choice(RIGHT, "length")]})},
        [["cut_off"]],
    ),
    ({"response": {"error": {"code": 429, "message": "Slow down"}, "id": "a"}}, [["failed"]]),
    ({"output": {"reasoning": WRONG, "summary": RIGHT}}, [[]]),
]


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
@pytest.mark.parametrize(("fields", "stops"), ANSWERS)
def test_each_answer_gets_its_own_verdict(tmp_path, fields, stops, name):
    write = write_csv if name == "a.csv" else write_rows
    found = verdicts(tmp_path, write(tmp_path / name, [{"document": DOCUMENT} | fields]))
    assert [(row["answer"], row["stopped_by"]) for row in found] == [*enumerate(stops, 1)]


def test_a_named_part_of_a_response_is_still_known_to_be_cut_off(tmp_path):
    row = {"document": DOCUMENT} | openai({"choices": [choice(RIGHT, "length")]})
    flat = {"document": DOCUMENT, "response.body.choices": row["response"]["body"]["choices"]}
    named = {"hypothesis": "response.body.choices.0.message.content"}
    for fields, columns in (row, named), (flat, named), (flat, None):
        (found,) = verdicts(tmp_path, write_rows(tmp_path / "a.jsonl", [fields]), columns=columns)
        assert found["stopped_by"] == ["cut_off"]


def test_parts_that_are_named_by_their_path_are_still_one_answer(tmp_path):
    row = {"document": DOCUMENT} | gemini({"text": "Edda Vo"}, {"text": "ss was in Tarn."})
    named = {"hypothesis": "response.candidates.0.content.parts"}
    assert unsupported(tmp_path, [row], columns=named) == [[]]


def test_each_answer_of_a_chat_is_checked_against_the_turns_before_it(tmp_path):
    turns = [*chat(DOCUMENT, "It was in Oslo."), *chat("Next: Oslo.", "Oslo or Peru.")]
    turns += [*chat("Shorter, please.", "It was in Peru."), *chat("Thanks, from Peru.")]
    assert unsupported(tmp_path, [{"messages": turns}]) == [["Oslo"], ["Peru"], ["Peru"]]


def test_greetings_and_thanks_are_no_answers_unless_they_name_something(tmp_path):
    def row(last):
        greeting = chat("Hello! How can I help?", roles=["assistant"])
        return {"messages": [*greeting, *chat(DOCUMENT, RIGHT), *chat("Thank you!", last)]}

    assert unsupported(tmp_path, [row("Glad I could help.")]) == [[]]
    assert unsupported(tmp_path, [row("Enjoy your time in Peru.")]) == [[], ["Peru"]]


def test_the_filter_checks_every_answer_of_a_chat_and_keeps_its_other_parts(tmp_path):
    def row(first, second):
        parts = [{"type": "thinking", "thinking": WRONG}, {"type": "text", "text": second}]
        return {"messages": [*chat(DOCUMENT, first), *chat("Again.", parts)]}

    rows = [row(f"{RIGHT} {WRONG}", f"{WRONG} {RIGHT}"), row(WRONG, RIGHT)]
    out = tmp_path / "out.jsonl"
    result = factsum_jax.filter_file(write_rows(tmp_path / "a.jsonl", rows), out=out)
    assert read_rows(out) == [row(RIGHT, RIGHT) | {"id": 1}]
    assert (result["pairs"], result["pairs_kept"]) == (4, 2)


def test_systems_may_give_different_numbers_of_choices(tmp_path):
    files = [
        write_rows(tmp_path / f"{n}.jsonl", [{"document": DOCUMENT, "choices": choices}])
        for n, choices in enumerate([[choice(RIGHT)], [choice(RIGHT), choice(WRONG)]])
    ]
    systems = factsum_jax.score_file(files)["systems"].values()
    assert [(one["summaries"], one["passed"]) for one in systems] == [(1, 1), (2, 0.5)]


def partner(path):
    """Returns the file of requests or documents that goes with a file of answers, if any does."""
    name = path.name.replace("-output", "-requests").replace("-answers", "-documents")
    return path.with_name(name) if name != path.name and path.with_name(name).exists() else None


TOOLS = ("ragas", "deepeval", "promptfoo", "bedrock", "langchain", "llamaindex", "pandas-answers")
FILES = sorted(
    path
    for path in WRITTEN.iterdir()
    if (path.name.startswith(TOOLS) or "-output" in path.name) and "-requests" not in path.name
)
# The files with more than the two rows have these too, by their ids.
EXTRA = {"refusal": ["failed"], "tool-call": ["failed"], "error": ["failed"], "length": ["cut_off"]}
EXTRA |= {"RECORD00003": ["failed"]}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_what_other_tools_write_is_read_with_no_flags(tmp_path, path):
    rows = verdicts(tmp_path, path, documents=partner(path))
    rows = [row for row in rows if row["system"] in (path.stem, "first / chat.json")]
    usual = [row["unsupported"] for row in rows if row["id"] not in (*EXTRA, "two-choices")]
    assert usual == [[], ["Portugal"]]
    for row in rows:
        assert row["stopped_by"] == EXTRA.get(row["id"], ["names"] * bool(row["unsupported"]))


def test_promptfoos_providers_and_prompts_are_systems():
    systems = factsum_jax.score_file(WRITTEN / "promptfoo-grid.json")["systems"]
    stopped = {name: [k for k, n in one["stopped"].items() if n] for name, one in systems.items()}
    assert stopped == {
        f"{provider} / {prompt}": stops
        for provider, stops in (("first", ["names"]), ("second", ["failed", "cut_off"]))
        for prompt in ("plain.txt", "chat.json")
    }


STORIES = [
    "Edda Voss opened a bakery in Tarn.",
    "Rafe Quill climbed near Bergen.",
    "Ilan Roth painted murals around Lima.",
]


def frame(path, column, order, index):
    cells = {str(key): STORIES[at] for key, at in zip(index, order, strict=True)}
    path.write_text(json.dumps({column: cells}))
    return path


@pytest.mark.parametrize(
    ("documents", "answers"),
    [
        (([0, 1, 2], [0, 1, 2]), ([2, 0, 1], [2, 0, 1])),
        (([2, 0, 1], [2, 0, 1]), ([0, 1, 2], [0, 1, 2])),
        (([2, 0, 1], [42, 40, 41]), ([1, 2, 0], [41, 42, 40])),
        (([2, 0, 1], [2, 0, 1]), ([2, 0, 1], [0, 1, 2])),  # The answers' frame was made afresh.
    ],
    ids=["sorted answers", "sorted documents", "both", "afresh"],
)
def test_frames_are_joined_by_their_index(tmp_path, documents, answers):
    sources = frame(tmp_path / "d.json", "document", *documents)
    outputs = frame(tmp_path / "a.json", "hypothesis", *answers)
    assert factsum_jax.score_file(outputs, documents=sources)["passed"] == 1


def test_an_order_that_cannot_be_trusted_is_refused(tmp_path):
    sources = write_rows(tmp_path / "d.jsonl", [{"document": story} for story in STORIES])
    shifted = [{"output": story} for story in [*STORIES[1:], STORIES[0]]]
    batch = [{"custom_id": story, "output": story} for story in STORIES]
    for rows, cause, passed in (shifted, "match another row", 0), (batch, "in any order", 1):
        path = write_rows(tmp_path / "a.jsonl", rows)
        with pytest.raises(InputError, match=cause):
            factsum_jax.score_file(path, documents=sources)
        assert (
            factsum_jax.score_file(path, documents=sources, columns={"id": ""})["passed"] == passed
        )
