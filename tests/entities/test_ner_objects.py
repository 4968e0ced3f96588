"""From Python, `ner=` takes a spaCy pipeline or a function, as well as a name."""

import re

import pytest
import spacy
from spacy.language import Language

import factsum_jax
from factsum_jax import Entity, InputError
from factsum_jax.decoding.journal import Journal
from factsum_jax.entities.recognisers.spacy_models import load_pipeline
from tests.helpers import SAMPLE, read_rows, write_rows

DOCUMENTS = ["Aspirin was sold in Oslo.", "Nothing was sold."]
SUMMARIES = ["Aspirin and Codeine were sold in Oslo.", "it sold nothing"]


def drugs(texts, span=lambda text, start, end: (start, end, "DRUG")):
    return [[span(text, *m.span()) for m in re.finditer("Aspirin|Codeine", text)] for text in texts]


def by_type(ner, **options):
    result = factsum_jax.score(DOCUMENTS, SUMMARIES, ner=ner, resamples=0, **options)
    found = result["strict"]["by_type"].items()
    return {label: (of["entities"], of["unsupported"]) for label, of in found if of["entities"]}


def test_a_pipeline_scores_as_its_name_does_and_is_left_as_it_was():
    rows, nlp = read_rows(SAMPLE["train"]), load_pipeline("en_core_web_sm")
    columns = [[row[key] for row in rows] for key in ("document", "summary")]
    before = nlp.get_pipe("ner").model.ops
    assert factsum_jax.score(*columns, ner=nlp) == factsum_jax.score(*columns)
    assert nlp.get_pipe("ner").model.ops is before


@Language.component("marks_oslo_as_a_person")
def marks_oslo_as_a_person(doc):
    doc.ents = [spacy.tokens.Span(doc, t.i, t.i + 1, "PERSON") for t in doc if t.text == "Oslo"]
    return doc


@pytest.mark.parametrize("base", ["en_core_web_sm", None])
def test_a_component_that_sets_entities_without_saying_so_is_run(base):
    nlp = load_pipeline(base) if base else spacy.blank("en")
    nlp.add_pipe("marks_oslo_as_a_person")
    assert by_type(nlp)["PERSON"] == (1, 0)
    assert by_type(nlp).keys() - {"MISC"} == {"PERSON"}  # Capitals alone show the other names.


@pytest.mark.parametrize(
    "span",
    [
        lambda text, start, end: (start, end, "DRUG"),
        lambda text, start, end: [start, end, "DRUG"],
        lambda text, start, end: {"start": start, "end": end, "label": "DRUG"},
        lambda text, start, end: {"start": start, "end": end, "entity_group": "DRUG"},
        lambda text, start, end: Entity(text[start:end], "DRUG", start, end),
        lambda text, start, end: spacy.blank("en")(text).char_span(start, end, "DRUG"),
    ],
)
def test_a_function_may_give_its_spans_in_any_usual_form(span):
    assert by_type(lambda texts: iter(drugs(texts, span))) == {"DRUG": (2, 1)}


def test_a_function_joins_other_recognisers_and_obeys_types():
    both = ["en_core_web_sm", drugs]
    assert by_type(both) == {"DRUG": (2, 1), "GPE": (1, 0)}
    assert by_type(both, types="drug") == {"DRUG": (2, 1)}
    assert by_type(drugs, types="names") == {}
    assert by_type(both, types="names drug") == by_type(both)


def test_a_function_runs_in_this_process_however_many_rows_there_are(tmp_path):
    seen, rows = [], [{"document": "Aspirin.", "hypothesis": f"Codeine {n}"} for n in range(300)]
    path, report = write_rows(tmp_path / "rows.jsonl", rows), tmp_path / "report.html"
    result = factsum_jax.score_file(path, ner=lambda t: seen.extend(t) or drugs(t), report=report)
    assert (len(seen), result["strict"]["precision_source"]) == (300, 0)
    assert (result["recogniser"]["types"], "DRUG" in report.read_text()) == (["DRUG"], True)


def test_the_guard_asks_the_function(small_model):
    seen = []
    options = {"guard": True, "ner": lambda t: seen.extend(t) or drugs(t), "max_length": 6}
    assert factsum_jax.Summarizer(small_model, **options)(DOCUMENTS[0]) in seen


def test_a_stopped_job_does_not_keep_rows_that_another_function_guarded(small_model, tmp_path):
    out = tmp_path / "out.jsonl"
    options = {"model": small_model, "out": out, "guard": True, "max_length": 6}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Journal, "finish", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            factsum_jax.generate(SAMPLE["test"], ner=lambda t: [[]] * len(t), **options)
    again = factsum_jax.generate(SAMPLE["test"], ner=lambda t: drugs(t), **options)
    assert again["resumed_from"] == 0


@pytest.mark.parametrize(
    ("ner", "cause"),
    [
        (lambda texts: None, "None in place of a list"),
        (lambda texts: [[]], "1 results for 2 texts"),
        (lambda texts: [["Oslo"]] * 2, "'Oslo', which is not a span"),
        (lambda texts: [[(0, 4)]] * 2, "not a span"),
        (lambda texts: [[(0, 400, "DRUG")]] * 2, "falls outside"),
        (5, "a name, a path, a pipeline or a function"),
    ],
)
def test_a_wrong_result_names_its_cure(ner, cause):
    with pytest.raises(InputError, match=cause):
        by_type(ner)


def test_an_object_is_refused_where_it_would_have_to_be_stored_or_sent(tmp_path):
    with pytest.raises(InputError, match="by name"):
        by_type(drugs, beam=[])
    with pytest.raises(InputError, match="to_disk"):
        factsum_jax.prepare(SAMPLE["train"], out=tmp_path, overrides={"data.ner": drugs})
