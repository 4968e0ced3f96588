"""Every format, as people save it, reads as the clean file does."""

import csv
import gzip
import io
import json
import sys

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from factsum_jax import InputError
from factsum_jax.corpus.examples import Pair, as_pair
from factsum_jax.corpus.reader import read_rows
from factsum_jax.corpus.recipe import Recipe
from factsum_jax.corpus.source import Reading, Source
from tests import helpers

HEADER = ["id", "document", "summary"]
CELLS = [["007", 'Café, "open";\nnow\tor later', "=1+1"], ["b", "long " * 6000, "NA"]]
ROWS = [dict(zip(HEADER, cells, strict=True)) for cells in CELLS]


def delimited(rows, separator=",", encoding="utf-8"):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue().encode(encoding)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def pairs(path, columns=None, encoding="utf-8", sheet=None):
    source = Source(path, Reading.of(columns, encoding, sheet))
    return [as_pair(row, Recipe()) for row in read_rows(source)]


FILES = {
    "array.json": json.dumps(ROWS, indent=2).encode("utf-8-sig"),
    "lines.json": "\n".join(map(json.dumps, ROWS)).encode(),
    "plain.csv": delimited([HEADER, *CELLS]),
    "excel.csv": delimited([HEADER, *CELLS], ";", "utf-8-sig"),
    "tabs.tsv": delimited([HEADER, *CELLS], "\t"),
    "title.csv": delimited([["Results, May"], [], HEADER, CELLS[0], ["", "", ""], CELLS[1], []]),
    "names.csv": delimited([[" ID", "Article", "HIGHLIGHTS "], *CELLS]),
    "index.csv": delimited([["", *HEADER], *([n, *cells] for n, cells in enumerate(CELLS))]),
    "zipped.csv.gz": gzip.compress(delimited([HEADER, *CELLS])),
    "book.xlsx": workbook(notes=[["Summary"]], rows=[["Results"], [], HEADER, *CELLS]),
    "table.parquet": parquet(ROWS),
    "table.parquet.gz": gzip.compress(parquet(ROWS)),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_reads_alike_by_name_and_from_a_pipe(tmp_path, monkeypatch, name):
    (tmp_path / name).write_bytes(FILES[name])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FILES[name])))
    assert pairs(tmp_path / name) == pairs("-") == [Pair(*cells) for cells in CELLS]


def test_a_cell_may_be_longer_than_the_csv_module_allows(tmp_path):
    (tmp_path / "a.csv").write_bytes(delimited([HEADER, ["a", "x" * 2_000_000, "s"]]))
    assert len(pairs(tmp_path / "a.csv")[0].document) == 2_000_000


def test_quotes_in_a_tsv_that_a_script_wrote_are_text(tmp_path):
    (tmp_path / "a.tsv").write_text('document\tsummary\n"Yes," he said.\t"No\nb\tc\n')
    assert pairs(tmp_path / "a.tsv") == [Pair(1, '"Yes," he said.', '"No'), Pair(2, "b", "c")]


def test_parallel_files_are_read_line_by_line(tmp_path):
    (tmp_path / "train.source").write_bytes("one\u2028two\r\nthree\r\n\r\n".encode())
    (tmp_path / "train.target.gz").write_bytes(gzip.compress(b"a\nb"))
    assert pairs(tmp_path / "train.source") == [Pair(1, "one\u2028two", "a"), Pair(2, "three", "b")]


@pytest.mark.parametrize(
    ("name", "content", "cause", "cure"),
    [
        ("a.csv", b"text,article,summary\nx,d,s", "--document-column", {"document": "article"}),
        ("a.csv", b"story,summary\nd,s", "--document-column", {"document": "Story"}),
        ("a.csv", "document,summary\nd,s".encode("utf-16"), r"a\.csv.*--encoding", "utf-16"),
        ("a.csv", "document,summary,é\nd,s,".encode("cp1252"), r"a\.csv.*--encoding", "cp1252"),
    ],
)
def test_what_cannot_be_known_is_asked_for(tmp_path, name, content, cause, cure):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        pairs(path)
    said = {"encoding": cure} if isinstance(cure, str) else {"columns": cure}
    assert pairs(path, **said) == [Pair(1, "d", "s")]


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    (path := tmp_path / "a.xlsx").write_bytes(workbook(a=[HEADER, CELLS[0]], b=[HEADER, CELLS[1]]))
    with pytest.raises(InputError, match="--sheet one of: a, b"):
        pairs(path)
    assert pairs(path, sheet="B") == [Pair(*CELLS[1])]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"document,summary\nd,s\nd, and more,s", "row 3: it has 3 cell"),
        ("a.csv", b'document,summary\n"d,s\nd,s', "row 2: a quoted cell"),
        ("a.csv", b"document,summary,Summary\nd,s,t", "twice"),
        ("a.csv", b"document,summary\n", "no rows"),
        ("a.json", b'[{"document": "d", "summary": "s"}, {"doc', "row 2: not valid JSON"),
        ("a.xlsx", b"PK\x03\x04 cut short", "as a workbook"),
        ("a.parquet", b"PAR1 cut short", "as Parquet"),
        ("a.pkl", b"\x80\x04.", "not read"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        pairs(tmp_path / name)


def test_other_commands_take_the_same_files_and_flags(cli, tmp_path, small_model):
    path, out = tmp_path / "a.csv", tmp_path / "out.jsonl"
    path.write_bytes(
        delimited([["Story", "Gist"], ["Café in Oslo.", "It is in Oslo."]], ";", "cp1252")
    )
    flags = ["--document-column", "story", "--summary-column", "gist", "--encoding", "cp1252"]
    assert cli("filter", path, "--out", out, *flags)[0] == 0
    assert helpers.read_rows(out)[0].items() >= {"Story": "Café in Oslo."}.items()
    assert (
        cli("generate", path, "--model", small_model, "--max-length=6", "--out", out, *flags)[0]
        == 0
    )
    assert helpers.read_rows(out)[0]["reference"] == "It is in Oslo."
