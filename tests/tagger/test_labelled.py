"""The files that a tagger learns from: labelled text and word vectors."""

import csv
import gzip
import io
import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import spacy
from spacy.tokens import DocBin

from factsum_jax import InputError
from factsum_jax.corpus.source import Source
from factsum_jax.tagger.inputs.vector_sources import load_vectors
from factsum_jax.tagger.labelled.reader import read_labelled
from tests.helpers import write_rows

WORDS = ["Ann", "Lee", "Bo", "met", "#", "Acme"]
TEXT = " ".join(WORDS)
SPANS = [(0, 7, "PER"), (8, 10, "PER"), (17, 21, "ORG")]
IOB2 = "B-PER I-PER B-PER O O B-ORG"


def read(tmp_path, content, name="data"):
    (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_labelled(Source(path))


def spans(samples):
    return [(s.text, [(e.start, e.end, e.label) for e in s.entities]) for s in samples]


def conll(line="{word}\t{tag}", tags=IOB2):
    pairs = enumerate(zip(WORDS, tags.split(), strict=True), 1)
    return "".join(line.format(n=n, word=word, tag=tag) + "\n" for n, (word, tag) in pairs)


@pytest.mark.parametrize(
    "sentence",
    [
        conll(),
        conll(tags="I-PER I-PER B-PER O O I-ORG"),
        conll(tags="B-PER E-PER S-PER O O S-ORG"),
        conll(tags="b-PER l-PER u-PER o o u-ORG"),
        conll("{word}   {tag} "),
        conll("{word},{tag}") + ",",
        conll('"{word}";{tag}'),
        conll("{word} NNP B-NP {tag}"),
        conll("{n}\t{word}\t{tag}\t_"),
        conll("{n} {word} {tag} O").replace("I-PER O", "I-PER B-LOC"),
        conll("bc/cctv 0 {n} {word} NNP {tag}"),
        conll("{tag}\t{word}"),
        conll('"{word}"\t"{tag}\xa0"').replace("O\xa0", "O"),
        "# text = an e-mail\n# o gato\n" + conll("{word} {tag}"),
        "-DOCSTART- -X- O\n\n# sent_id = 7\n" + conll("{word} X {tag}"),
    ],
)
def test_every_layout_of_conll_gives_the_same_spans(tmp_path, sentence):
    content = f"{sentence}\n\n{sentence}"
    for saved in content, content.replace("\n", "\r\n"), gzip.compress(content.encode()):
        assert spans(read(tmp_path, saved)[0]) == [(TEXT, SPANS)] * 2


def test_a_header_names_the_columns_and_a_title_is_passed_over(tmp_path):
    content = "Our labels\n\nLabel\tWord\tNote\n" + conll("{tag}\t{word}\tok")
    assert spans(read(tmp_path, content)[0]) == [(TEXT, SPANS)]


def test_a_column_of_sentence_ids_ends_sentences(tmp_path):
    content = "Sentence #,Word,Tag\ns1,New,B-LOC\n,York,I-LOC\ns2,Oslo,I-LOC\ns2,won,O\n"
    expected = [("New York", [(0, 8, "LOC")]), ("Oslo won", [(0, 4, "LOC")])]
    assert spans(read(tmp_path, content)[0]) == expected


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("person-actor person-actor O O O org", [(0, 7, "person-actor"), (17, 21, "org")]),
        ("B I B O O O", [(0, 7, "ENTITY"), (8, 10, "ENTITY")]),
    ],
)
def test_tags_may_all_lack_their_roles_or_their_types(tmp_path, tags, expected):
    assert spans(read(tmp_path, conll(tags=tags))[0]) == [(TEXT, expected)]


def objects(start="start", end="end", label="label", wrap=str):
    return [{start: a, end: b, label: wrap(kind)} for a, b, kind in SPANS]


def task(*annotations):
    return {"data": {"text": TEXT}, "annotations": list(annotations)}


LISTED = objects(label="labels", wrap=lambda kind: [kind])
DONE = {"result": [{"type": "relation"}, *({"type": "labels", "value": v} for v in LISTED)]}


@pytest.mark.parametrize(
    "row",
    [
        {"text": TEXT, "label": SPANS[::-1]},
        {"Text": TEXT, "Labels": SPANS},
        {"text": TEXT, "entities": objects("start_offset", "end_offset"), "label": ["sport"]},
        {"text": TEXT, "spans": objects(), "answer": "accept", "label": "sport"},
        {"text": TEXT, "label": LISTED},
        {"text": TEXT, "my_control": LISTED, "tokens": [{"start": 0, "end": 3}]},
        {"text": TEXT, "spans": [*objects(), {"start": 0, "end": 3, "answer": "reject"}]},
        {"data": {"text": TEXT}, "completions": [DONE]},
        task(DONE, {"result": [], "was_cancelled": True}),
    ],
)
def test_the_exports_of_annotation_tools_give_the_same_spans(tmp_path, row):
    for content in json.dumps(row), json.dumps([row], indent=1):
        assert spans(read(tmp_path, content)[0]) == [(TEXT, SPANS)]


def test_a_spacy_file_gives_the_same_spans(tmp_path):
    doc = spacy.blank("xx")(TEXT)
    doc.ents = [doc.char_span(*span) for span in SPANS]
    assert spans(read(tmp_path, DocBin(docs=[doc]).to_bytes(), "a.spacy")[0]) == [(TEXT, SPANS)]


def test_whatever_is_changed_or_left_out_is_counted(tmp_path, caplog):
    off = [(1, 8, "PER"), (1, 8, "PER"), (17, 19, "ORG"), (19, 21, "LOC")]
    rows = [{"text": TEXT, "label": off}, {"text": TEXT, "answer": "ignore"}, task()]
    rows += [{"text": "Fine."}, {"text": "Ann\nLee", "label": SPANS[:1]}]
    samples, counts = read(tmp_path, json.dumps(rows))
    assert spans(samples) == [(TEXT, [SPANS[0], SPANS[2]]), ("Fine.", []), ("Ann\nLee", SPANS[:1])]
    assert list(counts.values()) == [3, 1, 1, 2, 1, 1]
    assert len(caplog.records) == 6


def second(label, text=TEXT):
    return '{"text": "Fine."}\n' + json.dumps({"text": text, "label": label})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n-DOCSTART- O\n", "is empty"),
        (conll() + "alone\n", "row 7: it needs both a token and a tag"),
        (conll("{word} NN B-NP {tag}") + "left VBD B-VP\n", "row 7: .* 3 cells, and most have 4"),
        (conll("{word} {tag}") + "New York B-LOC\n", "row 7: .* 3 cells"),
        (conll() + "#Oslo\tLOC\n", "row 7: 'LOC' is not a tag"),
        (json.dumps(task({"result": None})), "row 1: an annotation has no list"),
        (json.dumps({"text": TEXT, "spans": SPANS, "entities": SPANS}), "Keep one"),
        (conll(tags="B-PER O PER O O O"), "row 3: 'PER' is not a tag"),
        (conll(tags="B-PER O O B- O O"), "row 4: 'B-' is not a tag"),
        ((conll() * 5).replace("\n", "\r\r\n"), "an empty row follows every token"),
        (second([[0, 7, "PER"], [4, 10, "ORG"]]), "row 2: .* overlap"),
        (second([[17, 22, "ORG"]]), "row 2: .* outside the text"),
        (second([[-1, 2, "ORG"]]), "row 2: .* outside the text"),
        (second([[3, 4, "ORG"]]), "row 2: .* holds no word"),
        (second([[0, 3]]), "row 2: a span lacks"),
        (second("PER"), "row 2: .* not a list of spans"),
        (second([[0, 400, "X"]], "a " * 200), "row 2: .* the limit is 128"),
        (second([{"start": 3, "end": 6, "label": "X", "text": "Ann"}], "é Ann Lee"), "not 'Ann'"),
        (json.dumps(task(DONE, DONE)), "row 1 has 2 annotations"),
        ('{"tokens": ["a"]}', 'row 1: there is no "text"'),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_broken_spacy_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="DocBin"):
        read(tmp_path, b"not one", "a.spacy")


VECTORS = "paris 1 0 0\nOslo 0 1 0\nNew York 0 0 1\nелка -1 -1 -1\nparis 5 5 5\n"


@pytest.mark.parametrize("content", [VECTORS, "5 3\r\n" + VECTORS.replace("\n", " \r\n\r\n")])
def test_vectors_are_found_in_any_letter_case(tmp_path, content):
    (path := tmp_path / "words.vec").write_bytes(content.encode())
    vectors = load_vectors(str(path))
    rows = vectors.find(["Paris", "OSLO", "oslo", "New York", "Ёлка", "Rome"])
    assert rows.tolist() == [0, 1, 1, 2, 3, -1]
    assert vectors.table[rows[:4]].argmax(1).tolist() == [0, 1, 1, 2]
    assert not vectors.table[-1].any()


def test_a_spacy_pipelines_vectors_are_read(tmp_path):
    nlp = spacy.blank("xx")
    nlp.add_pipe("sentencizer")
    for word, vector in zip(("paris", "oslo"), np.eye(2), strict=True):
        nlp.vocab.set_vector(word, vector)
    nlp.to_disk(tmp_path)
    vectors = load_vectors(str(tmp_path))
    assert vectors.table[vectors.find(["Oslo", "Paris"])].argmax(1).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "a 1 2\nb 1\n", "row 2"),
        ("a.txt", "a 1 2\nb 1 nan\n", "row 2"),
        ("a.txt", "just words\n", "row 1"),
        ("a.txt", "", "is empty"),
        ("a.model", "x", "not read"),
        ("a.tar", "x", "navec"),
    ],
)
def test_bad_vectors_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        load_vectors(str(tmp_path / name))


NAMES = ["O", "B-PER", "I-PER", "B-ORG"]
NUMBERS = [NAMES.index(tag) for tag in IOB2.split()]
CONLLU = "{n}\t{word}\t_\tX\t_\t_\t0\tdep\t_\t"


def as_parquet(row, features=None):
    metadata = features and {"huggingface": json.dumps({"info": {"features": features}})}
    table = pyarrow.Table.from_pylist([row]).replace_schema_metadata(metadata)
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


def as_csv(row):
    csv.writer(text := io.StringIO()).writerows([row, row.values()])
    return text.getvalue()


TURKED = [
    {"label": [kind], "points": [{"start": a, "end": b - 1, "text": TEXT[a:b]}]}
    for a, b, kind in SPANS
]
OTHER_FILES = {
    "names.jsonl": json.dumps({"id": "0", "tokens": WORDS, "ner_tags": IOB2.split()}),
    "names.parquet": as_parquet({"Words": WORDS, "labels": IOB2.split()}),
    "numbers.parquet": as_parquet(
        {"tokens": WORDS, "pos_tags": [0] * 6, "ner_tags": NUMBERS},
        {"ner_tags": {"feature": {"names": NAMES, "_type": "ClassLabel"}, "_type": "List"}},
    ),
    "printed.csv": as_csv({"tokens": np.array(WORDS), "ner_tags": IOB2.split()}),
    "pairs.json": json.dumps([[TEXT, {"entities": SPANS}]]),
    "pairs.jsonl": json.dumps([TEXT, {"entities": SPANS}]) + "\n",
    "annotator.json": json.dumps(
        {"classes": [], "annotations": [[TEXT, {"entities": SPANS}], None]}
    ),
    "studio.csv": as_csv({"annotator": 1, "label": json.dumps(LISTED), "text": TEXT}),
    "turks.jsonl": json.dumps({"content": TEXT, "annotation": TURKED}),
    "misc.conllu": "# sent_id = 1\n1-2\tAnnLee"
    + "\t_" * 8
    + "\n"
    + conll(CONLLU + "SpaceAfter=No|NER={tag}").replace("|NER=O", ""),
    "plain.conllu": conll(CONLLU + "{tag}"),
}


@pytest.mark.parametrize("name", OTHER_FILES)
def test_token_lists_pairs_and_tables_give_the_same_spans(tmp_path, name):
    assert spans(read(tmp_path, OTHER_FILES[name], name)[0]) == [(TEXT, SPANS)]


def test_tags_that_are_numbers_need_their_names(tmp_path):
    with pytest.raises(InputError, match="--tag-names"):
        read(tmp_path, json.dumps({"tokens": WORDS, "ner_tags": NUMBERS}))
    source = Source(tmp_path / "data")
    assert spans(read_labelled(source, ", ".join(NAMES))[0]) == [(TEXT, SPANS)]
    with pytest.raises(InputError, match="the tag 3 is not among the 3"):
        read_labelled(source, NAMES[:3])


@pytest.mark.parametrize("quotes", [False, True])
@pytest.mark.parametrize("unit", [1, 2])
def test_offsets_may_count_characters_or_utf16(tmp_path, unit, quotes):
    shift = 3 * unit + 1
    marks = [
        {"start": a + shift, "end": b + shift, "label": kind}
        | ({"text": TEXT[a:b]} if quotes else {})
        for a, b, kind in SPANS
    ]
    path = write_rows(tmp_path / "a.jsonl", [{"text": f"🚢🚢🚢 {TEXT}", "spans": marks}])
    (sample,), _ = read_labelled(source := Source(path))
    assert [entity.text for entity in sample.entities] == ["Ann Lee", "Bo", "Acme"]
    assert ("UTF-16" in "".join(source.notes.said)) == (unit == 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (conll(CONLLU + "_"), "CoNLL-U with no entity tags"),
        (conll(CONLLU + "NER={tag}", tags="B-PER LOC O O O O"), "'LOC' is not a tag"),
        (conll(tags="B-PER|B-ORG O O O O O"), "row 1: .* is several tags"),
        (json.dumps({"tokens": WORDS, "tags": ["O"]}), "not lists of the same length"),
    ],
)
def test_labels_that_cannot_be_read_are_refused_by_name(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)
