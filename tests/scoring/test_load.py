"""Inputs within the limits cost in proportion to their size, and threads get one thread's results.

Work is counted in lines of Python that run, which no machine's speed changes.
"""

import json
import random
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import product

import jax.numpy as jnp
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import factsum_jax
from factsum_jax import InputError
from factsum_jax.distributed.process_pool import map_chunks
from factsum_jax.entities.filtering import Reference, filter_reference
from factsum_jax.entities.paper import paper
from factsum_jax.entities.recognisers import spacy_finder
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict.rules import strict
from factsum_jax.entities.support import Match, Verdict
from factsum_jax.records.packing import Cursor
from factsum_jax.runs.checkpoints import Saver
from factsum_jax.runs.folder import RunFolder
from factsum_jax.settings.registry import MATCHERS
from factsum_jax.training.step import TrainState
from tests.helpers import SAMPLE, read_rows

TEXT = "John Jo J. Smith Mr of the University Leeds Airport United US New York and North , ."
WORDS = TEXT.split()


def surnames(count, letters="bdklm", vowels="aeiou", ending="son"):
    syllables = ["".join(pair) for pair in product(letters, vowels)]
    return [f"{a}{b}{ending}".title() for a, b in product(syllables, repeat=2)][:count]


def growth(work):
    """How many times as many lines run for a job that is four times the size."""

    def lines(size):
        count, before = 0, sys.gettrace()

        def trace(*_):
            nonlocal count
            count += 1
            return trace

        sys.settrace(trace)
        try:
            work(size)
        finally:
            sys.settrace(before)
        return count

    work(21)  # Loads whatever is loaded once.
    return lines(160) / lines(40)


@pytest.mark.parametrize("matcher", MATCHERS)
@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("John {}", "PERSON"),
        ("{} Smith", "PERSON"),
        ("John {} Smith", None),
        ("Leeds {}", "ORG"),
        ("{} University", "ORG"),
        ("University of {}", "ORG"),
        ("5 {}", "QUANTITY"),
    ],
)
def test_names_that_share_a_word_with_a_repetitive_source_cost_no_more_each(matcher, name, label):
    def work(size):
        others = surnames(size)
        text = "John Smith paid 5 million at Leeds University. " * 10 * size
        text += " ".join(f"Then {other} left." for other in others)
        for other in others:
            MATCHERS[matcher](name.format(other), text, label)

    assert growth(work) < 5  # The product of the two sizes would give 16.


@pytest.mark.parametrize("matcher", MATCHERS)
@pytest.mark.parametrize("source", ["The University of Leeds. ", "University of New York "])
def test_a_looping_name_costs_in_proportion_to_its_length(matcher, source):
    name = "University of New York "
    assert growth(lambda size: MATCHERS[matcher](name * size, source * (size // 2), "ORG")) < 5


def test_filtering_costs_in_proportion_to_the_sentences():
    def work(size):
        spans = [(at, at + 6) for at in range(0, 6 * size, 6)]
        verdicts = [Verdict(Entity("Oslo", "GPE", at, at + 4), Match()) for at, _ in spans]
        assert not filter_reference(Reference("Oslo. " * size, spans, verdicts)).kept

    assert growth(work) < 5


@pytest.mark.parametrize(
    "piece",
    [
        "Then {name} paid ${n}.5m on {n} May. ",
        "## {name} Plan {n}\n",
        "{name} ",
        "{n}. ",
        "two ",
        "| {name} (mg) | {n} |\n",
        "{n}\t",
        '{{"{name}": "{n}\\n"}} ',
        "(in millions) ${n}\n",
        "{name} and\n",
        "**{name}**[{n}] \\({n}\\) ",
        "{name},{n}\n",
    ],
)
def test_checking_costs_in_proportion_to_the_summary_and_the_document(piece):
    def work(size):
        text = "".join(piece.format(name=name, n=n) for n, name in enumerate(surnames(size)))
        factsum_jax.check(text.replace("son", "sen") * 3, text)

    assert growth(work) < 5


def test_a_span_too_long_for_a_name_is_supported_only_word_for_word():
    name = " ".join(surnames(40))
    assert strict(name, f"So {name.upper()}.", "ORG").spans == ((3, 3 + len(name)),)
    assert not strict(name, name.rpartition(" ")[0], "ORG").supported


names = st.lists(st.sampled_from(WORDS), min_size=1, max_size=12).map(" ".join)


@given(names, names)
def test_paper_finds_what_trying_every_run_finds(entity, text):
    words, wanted = entity.split(), ()
    for size in range(1, len(words) + 1):
        runs = (" ".join(words[at : at + size]) for at in range(len(words) - size + 1))
        kept = (run for run in runs if size > 1 or not is_stop_word(run))
        wanted = tuple(run for run in kept if run.lower() in text.lower()) or wanted
    assert paper(entity, text).fragments == wanted


def test_searching_from_the_rarest_word_changes_no_verdict(monkeypatch):
    choose = random.Random(0)
    cases = [
        (" ".join(choose.choices(WORDS, k=choose.randint(1, 4))), text, label)
        for _ in range(20)
        for text in [" ".join(choose.choices(WORDS, [choose.random() ** 4 for _ in WORDS], k=600))]
        for label in ["PERSON", "ORG", "GPE", None] * 8
    ]
    found = [strict(*case) for case in cases]
    for module in "people", "phrases", "bodies":
        monkeypatch.setattr(f"factsum_jax.entities.strict.{module}.near", lambda runs, *_: runs)
    assert [strict(name, f"{text} ", label) for name, text, label in cases] == found
    assert 50 < sum(match.supported for match in found) < len(found) - 50


def test_long_summaries_go_to_spacy_one_at_a_time(monkeypatch):
    held, real = [], spacy_finder.batches

    def batches(texts):
        return (held.append(sum(map(len, batch))) or batch for batch in real(texts))

    monkeypatch.setattr(spacy_finder, "batches", batches)
    summaries = [(f"On day {day} it rained in Oslo. " * 800)[:20_000] for day in range(3)]
    result = factsum_jax.score(["Oslo"] * 3, summaries, rouge=False, resamples=0)
    assert (max(held), result["strict"]["precision_source"]) == (20_000, 1)


def test_a_chunk_of_long_texts_closes_early():
    sizes = map_chunks(lambda chunk: [len(chunk)], ["a" * 10**6] * 4, len)
    assert list(sizes) == [2, 2]


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
@pytest.mark.parametrize("depth", [500, 3000])
def test_a_row_that_is_nested_too_deep_is_refused(tmp_path, suffix, depth):
    row = '{"document": "a", "summary": "a", "notes": ' + "[" * depth + "]" * depth + "}"
    (path := tmp_path / f"rows.{suffix}").write_text(f"[{row}]" if suffix == "json" else row)
    with pytest.raises(InputError, match=r"row 1: .*nested over 100 deep"):
        factsum_jax.filter_file(path, out=tmp_path / "kept.jsonl")


@pytest.mark.parametrize("text", [b"MARK", b"Calibri"], ids=["a cell", "a font"])
def test_a_workbook_with_a_vast_text_is_refused_unparsed(tmp_path, monkeypatch, text):
    book = openpyxl.Workbook()
    book.active.append(["document", "hypothesis"])
    book.active.append(["MARK", "Oslo"])
    book.save(tmp_path / "small.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "small.xlsx") as small,
        zipfile.ZipFile(tmp_path / "vast.xlsx", "w", zipfile.ZIP_DEFLATED) as vast,
    ):
        for name in small.namelist():
            vast.writestr(name, small.read(name).replace(text, b"a" * 55_000_000, 1))
    monkeypatch.setattr(openpyxl, "load_workbook", None)
    with pytest.raises(InputError, match="of over 50,000,000 bytes"):
        factsum_jax.score_file(tmp_path / "vast.xlsx")


THREADS = """
import json, sys, factsum_jax
from concurrent.futures import ThreadPoolExecutor
import factsum_jax.entities.recognisers.spacy_finder as recogniser
recogniser._VOCABULARY = 10  # So that it soon forgets each call's words, which threads broke.
def score(number):
    text = " ".join(f"Mr Q{number}x{n}'s lawyer met Z{n}y{number} in Leeds." for n in range(20))
    return factsum_jax.score([text[:300]] * 3, [text, text[9:], text[40:]], resamples=0)["strict"]
sys.setswitchinterval(1e-4)
with ThreadPoolExecutor(4) as pool:
    print(json.dumps([list(pool.map(score, range(16))), list(map(score, range(16)))]))
"""


def test_scoring_from_threads_gives_the_results_of_one():
    done = subprocess.run([sys.executable, "-c", THREADS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    together, alone = json.loads(done.stdout)
    assert together == alone


@pytest.mark.slow
def test_the_other_functions_give_the_results_of_one_thread(small_config, small_t5, tmp_path):
    summarizer = factsum_jax.Summarizer(small_t5, guard=True, max_length=8)
    documents = [row["document"] for row in read_rows(SAMPLE["test"])]

    def work(name):
        out = tmp_path / name
        run = factsum_jax.run(**SAMPLE, out=out / "run", config=small_config)
        return [
            summarizer(documents),
            factsum_jax.filter_file(SAMPLE["train"], out=out / "kept.jsonl"),
            [run["train"]["loss"], run["first_outputs"], run["strict"]],
            factsum_jax.export(out / "run", out=out / "export"),
        ]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, "abc")) == [work("alone")] * 3


def test_checkpoints_are_saved_from_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(RunFolder, "steps_to_keep", lambda folder: set(folder.steps()))
    state = TrainState({"weights": jnp.ones(4)}, {"moments": jnp.ones(4)})
    together = threading.Barrier(4, timeout=60)

    def save(name):
        with closing(Saver(folder := RunFolder(tmp_path / name))) as saver:
            for step in range(1, 6):
                together.wait()
                saver.save(step, state, Cursor(), {"by": name})
        return folder.metrics()

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(save, "abcd"))
    assert found == [{step: {"by": name} for step in range(1, 6)} for name in "abcd"]
