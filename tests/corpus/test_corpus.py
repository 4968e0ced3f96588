import gzip
import json

import pytest

import factsum_jax
from factsum_jax import InputError
from factsum_jax.corpus.examples import Pair, as_pair
from factsum_jax.corpus.reader import read_rows
from factsum_jax.corpus.recipe import Recipe, load_recipe
from factsum_jax.corpus.source import Source
from factsum_jax.corpus.splits import survey
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.manifest import open_prepared
from tests.helpers import write_rows

CLEAN = """{"id": "a", "document": "Café\u2028one", "summary": "s"}
{"document": "two", "summary": "t"}
"""


def pairs(path):
    return [as_pair(row, Recipe()) for row in read_rows(path)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.jsonl", CLEAN.encode()),
        ("zipped.JSONL.GZ", gzip.compress(CLEAN.encode(), mtime=0)),
        ("bom.jsonl", CLEAN.encode("utf-8-sig")),
        ("windows.jsonl", CLEAN.replace("\n", "\r\n").encode()),
        ("gaps.jsonl", ("\n" + CLEAN.replace("\n", "\n  \n")).encode()),
        ("unended.jsonl", CLEAN.strip().encode()),
        ("capitals.jsonl", CLEAN.replace("document", "Document").replace('"id', '"ID').encode()),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert pairs(tmp_path / name) == [Pair("a", "Café\u2028one", "s"), Pair(2, "two", "t")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"document": "cut', "not valid JSON"),
        (b"[1]", "not a JSON object"),
        (b'{"document": "d"}', 'no "summary" field'),
        (b'{"document": 7, "summary": "s"}', "not text"),
        (b'{"id": 1.5, "document": "d", "summary": "s"}', "string or an integer"),
        (b'{"document": "caf\xe9", "summary": "s"}', "not UTF-8"),
        (b'{"document": "\\ud83d", "summary": "s"}', "surrogate"),
        (json.dumps({"document": "d", "summary": "s" * 100_001}).encode(), "limit is 100,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_row_is_named_with_its_file_and_cause(tmp_path, line, cause):
    (tmp_path / "bad.jsonl").write_bytes(CLEAN.encode() + line)
    with pytest.raises(InputError, match=rf"bad\.jsonl, row 3: .*{cause}"):
        pairs(tmp_path / "bad.jsonl")


def test_a_truncated_gzip_is_refused(tmp_path):
    (tmp_path / "cut.jsonl.gz").write_bytes(gzip.compress(CLEAN.encode())[:-6])
    with pytest.raises(InputError, match="whole"):
        pairs(tmp_path / "cut.jsonl.gz")


def test_xsum_drops_whole_widget_lines_only():
    links = "These are external links and will open in a new window"
    text = f"{links} Facebook grew.\nShare this with\nEmail\nSend an Email\nHe said {links}"
    assert (
        load_recipe("xsum").clean_document(text)
        == f"Facebook grew.\nSend an Email\nHe said {links}"
    )


def test_cnndm_puts_each_highlight_on_a_line_and_drops_links():
    text = "Dr. Lee wins . Rivals protest\nREAD: more .\nCLICK HERE now\nReaders ask why?"
    expected = "Dr. Lee wins .\nRivals protest.\nReaders ask why?"
    assert load_recipe("cnndm").clean_summary(text) == expected


@pytest.mark.parametrize(
    ("document", "summary", "reason"),
    [
        ("word " * 50, "word " * 8, None),
        ("word " * 49, "word " * 8, "source under 50 words"),
        ("word " * 50, "word " * 7, "summary under 8 words"),
        ("Image 1 of 9 " + "word " * 50, "word " * 8, "photo caption"),
        ("word " * 50 + '{"params": 1}', "word " * 8, "script residue"),
    ],
    ids=range(5),
)
def test_newsroom_objects_to_what_is_not_an_article(document, summary, reason):
    assert load_recipe("newsroom").objection(document, summary) == reason


def held_out(path, seed):
    found = {"train": [], "validation": [], "test": []}
    for split, pair in survey({"train": [Source(path)]}, Recipe(), 0.2, seed).pairs():
        found[split].append(pair.id)
    return found


def test_holding_out_is_seeded_loses_nothing_and_keeps_duplicates_together(tmp_path):
    documents = [f"Story {n}" for n in range(20)] + [f" STORY  {n}" for n in range(20)]
    rows = [{"id": n, "document": text, "summary": f"s{n}"} for n, text in enumerate(documents)]
    path = write_rows(tmp_path / "train.jsonl", rows)
    splits = held_out(path, 0)
    assert [len(ids) for ids in splits.values()] == [24, 8, 8]
    for ids in splits.values():
        assert ids == sorted(ids)
        assert {n + 20 for n in ids if n < 20} == {n for n in ids if n >= 20}
    assert splits == held_out(path, 0) != held_out(path, 1)


def test_overlap_and_skipped_rows_are_counted(tmp_path):
    texts = {"train": ["a", "b", " "], "validation": ["c"], "test": ["A", "b", "c", ""]}
    files = {
        split: [
            Source(
                write_rows(tmp_path / split, [{"document": d, "summary": "s"} for d in documents])
            )
        ]
        for split, documents in texts.items()
    }
    rows = survey(files, Recipe(), 0.1, 0)
    assert rows.overlap() == {"validation_in_train": 0, "test_in_train": 2, "test_in_validation": 1}
    assert rows.describe("train")["skipped"] == {"empty document": 1}
    assert sum(split == "test" for split, _ in rows.pairs()) == 4


def test_too_few_documents_to_hold_out_is_refused(tmp_path):
    path = write_rows(tmp_path / "train.jsonl", [{"document": "same", "summary": "s"}] * 9)
    with pytest.raises(InputError, match="too few"):
        held_out(path, 0)


def test_a_document_that_test_or_validation_has_leaves_train(tmp_path, cli, small_model):
    rows = [{"document": f"Ferry {n} was late.", "summary": f"Late, {n}."} for n in range(8)]
    again = {"document": "ferry 1  was late.", "summary": "Another summary."}
    files = {"train": [*rows, again], "validation": rows[1:3], "test": rows[:2]}
    paths = {split: write_rows(tmp_path / f"{split}.jsonl", its) for split, its in files.items()}
    flags = [f"--{split}={path}" for split, path in paths.items()] + [
        f"--config.model={small_model}"
    ]
    status, output, _ = cli("prepare", *flags, "--out", tmp_path / "out")
    assert status == 0
    assert "3 (its document is also in test), 1 (its document is also in validation)" in output
    prepared, tokenizer = open_prepared(tmp_path / "out"), find_model(str(small_model)).tokenizer
    left = [tokenizer.decode(record.source) for record in prepared.split("train")]
    assert left == [row["document"] for row in rows[3:]]
    assert (len(prepared.split("validation")), len(prepared.split("test"))) == (2, 2)

    config = {"model": small_model, "data.drop_overlap": False}
    kept = factsum_jax.prepare(**paths, out=tmp_path / "kept", config=config)
    assert (kept["splits"]["train"]["pairs"], kept["overlap"]["test_in_train"]) == (9, 2)

    del paths["validation"]  # What is held out in its place is no test document either.
    config = {"model": small_model, "data.holdout_fraction": 0.49}
    manifest = factsum_jax.prepare(**paths, out=tmp_path / "held", config=config)
    assert not any(manifest["overlap"].values())
    assert [split["pairs"] for split in manifest["splits"].values()] == [3, 3, 2]

    with pytest.raises(InputError, match="every training document is also in"):
        factsum_jax.prepare(paths["test"], test=paths["test"], out=tmp_path / "none", config=config)
