"""A team's aliases and terms to ignore act wherever `strict` does."""

import json

import pytest

import factsum_jax
from factsum_jax import InputError
from factsum_jax.entities.checker import RULES
from factsum_jax.records.manifest import open_prepared
from tests.helpers import read_rows, write_rows

DOCUMENT = "He takes acetaminophen from Quillon Labs."
SUMMARY = "He takes Tylenol from QL Pharma, as told to Acme Corp."
CLEAN = "Tylenol = acetaminophen\nQL Pharma = Quillon Labs\nignore = Acme Corp\n"


@pytest.fixture
def glossary(tmp_path):
    (tmp_path / "words.txt").write_text(CLEAN)
    return tmp_path / "words.txt"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("words.txt", CLEAN),
        ("words.txt", "\ufeff# Ours\r\n\r\n" + CLEAN.upper().replace("\n", "\r\n")),
        ("words.txt", "acetaminophen->Tylenol\nQL Pharma => Quillon Labs\nIgnore: HPI, Acme Corp"),
        (
            "words.txt",
            "Tylenol,acetaminophen # A\nQL Pharma=Q, Inc.=Quillon Labs\nignore=A, Acme Corp",
        ),
        ("words.tsv", CLEAN.replace(" = ", "\t")),
        (
            "words.csv",
            'Tylenol,acetaminophen,\n,,\nQL Pharma,"Quillon Labs",\n"ignore",Acme Corp,HPI',
        ),
        ("words.csv", CLEAN.replace(" = ", ";")),
        (
            "words.csv",
            "Our terms\nTerm,Category,Aliases\nTylenol,drug,APAP|acetaminophen\nHPI,note,\n"
            "QL Pharma,firm,Quillon Labs\nAcme Corp,ignore,",
        ),
    ],
)
def test_aliases_support_and_ignored_terms_are_no_entities(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert len(factsum_jax.check(DOCUMENT, SUMMARY).unsupported) == 3
    result = factsum_jax.check(DOCUMENT, SUMMARY, glossary=tmp_path / name)
    assert [(e.text, e.evidence) for e in result.entities] == [
        ("Tylenol", "acetaminophen"),
        ("QL Pharma", "Quillon Labs"),
    ]


def test_an_ignored_figure_needs_its_symbols_too(glossary):
    glossary.write_text("ignore = 5 = 100%")
    result = factsum_jax.check(
        "None.", "It has 5 sites, $5, 100% and 100 staff.", glossary=glossary
    )
    assert [entity.text for entity in result.entities] == ["$5", "100"]


def test_an_alias_supports_nothing_that_the_document_lacks(glossary):
    assert not factsum_jax.is_supported("Tylenol", "He takes aspirin.", glossary=glossary)
    assert factsum_jax.is_supported("Tylenol", DOCUMENT, glossary=glossary)


@pytest.mark.parametrize("line", ["Tylenol is acetaminophen", "HPI", "ignore:", "Tylenol = ?"])
def test_a_line_that_is_unclear_is_refused_by_its_row(glossary, line):
    glossary.write_text(f"{CLEAN}{line}\n")
    with pytest.raises(InputError, match=r"words\.txt, row 4"):
        factsum_jax.check(DOCUMENT, SUMMARY, glossary=glossary)


def test_score_applies_it_to_strict_alone_and_records_it(cli, tmp_path, glossary):
    rows = write_rows(tmp_path / "rows.jsonl", [{"document": DOCUMENT, "hypothesis": SUMMARY}])
    without, using = (
        json.loads(cli("score", rows, "--json", *flags)[1])
        for flags in ([], ["--glossary", glossary])
    )
    assert (without["strict"]["precision_source"], using["strict"]["precision_source"]) == (0, 1)
    assert using["paper"] == without["paper"]
    assert using["recogniser"]["name"].endswith("words.txt")
    assert cli("score", rows, "--glossary", glossary, "--details", glossary)[0] == 2


def test_the_filter_takes_it_with_strict_and_says_so_without(cli, tmp_path, glossary):
    rows = write_rows(tmp_path / "rows.jsonl", [{"document": DOCUMENT, "summary": SUMMARY}])
    command = "filter", rows, "--out", tmp_path / "kept.jsonl", "--glossary", glossary
    assert "--matcher strict" in cli(*command, "--matcher=paper")[2]
    assert cli(*command)[0] == 0
    assert read_rows(tmp_path / "kept.jsonl")[0]["summary"] == SUMMARY


def test_labels_mark_aliases_and_figures_and_an_edit_outdates_them(
    tmp_path, glossary, small_config
):
    pair = {"document": "It is fifty mg of acetaminophen.", "summary": "He takes Tylenol, 50 mg."}
    files = {
        split: write_rows(tmp_path / f"{split}.jsonl", [pair]) for split in ("validation", "test")
    }
    data = {"matcher": "strict", "types": "names,numbers", "glossary": str(glossary)}
    options = {"out": tmp_path / "data", "config": small_config | {"data": data}, **files}
    manifest = factsum_jax.prepare(files["test"], **options)
    (record,) = open_prepared(tmp_path / "data").split("test")
    assert (list(record.filtered.bio_tags).count(1), manifest["rules"]) == (2, RULES)
    glossary.write_text("ignore = Tylenol")
    with pytest.raises(InputError, match="different preparation"):
        factsum_jax.prepare(files["test"], **options)


@pytest.mark.parametrize(
    "text",
    [
        "Lima, Ohio = Allen County\nLyon = Lugdunum",
        "Lima, Ohio\tAllen County\nLyon\tLugdunum",
        "Lima, Ohio;Allen County\nLyon;Lugdunum",
        "term,alias,region\nLima,Allen County,Ohio\nLyon,Lugdunum,France",
        "city,nickname,region\nLima,Allen County,Ohio\nLyon,Lugdunum,France",
        ",term,alias\nOhio,Lima,Allen County\n1,Lyon,Lugdunum",
        "id;notes;name;synonym\n1;Ohio;Lima;Allen County\n2;;Lyon;Lugdunum",
    ],
)
def test_a_line_makes_no_alias_that_its_writer_did_not_mean(tmp_path, text):
    (path := tmp_path / "words.txt").write_text(text)
    assert not factsum_jax.is_supported("Lima", "It is in Ohio.", glossary=path)
    assert not factsum_jax.is_supported("Ohio", "It is in Allen County.", glossary=path)
    assert factsum_jax.is_supported("Lyon", "It is in Lugdunum.", glossary=path)


def test_a_column_that_may_be_a_category_is_asked_about(tmp_path):
    (path := tmp_path / "words.csv").write_text("Lyon,Lugdunum,France\nNice,Nicaea,France")
    with pytest.raises(InputError, match=r'"France".*alias or a category'):
        factsum_jax.check("In France.", "In Lyon.", glossary=path)
