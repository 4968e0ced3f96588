"""No character is lost: training adds those of its corpus, and generating restores the rest."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import factsum_jax
from factsum_jax.corpus.examples import Pair
from factsum_jax.decoding.loading import open_model
from factsum_jax.entities.bio import tagged_spans
from factsum_jax.pretrained.model import find_model
from factsum_jax.pretrained.stand_ins import StandIns
from factsum_jax.pretrained.tokenizer import load_tokenizer
from factsum_jax.records.manifest import open_prepared
from factsum_jax.records.preparing.corpus_characters import CorpusCharacters
from tests.helpers import ODD_PAIRS, odd_corpus, read_rows, write_family, write_rows, write_t5

REAL = "google-t5/t5-small"


def keeping(tokenizer, *targets):
    found = CorpusCharacters()
    for target in targets:
        found.note("train", Pair(0, "", target))
    return tokenizer.with_characters(found.lacking_in(tokenizer, np.ones(len(targets), bool)))


def round_trip(tokenizer, text):
    return tokenizer.decode(tokenizer.encode(text, 999).ids)


@pytest.fixture(scope="module")
def t5():
    return find_model(REAL).tokenizer


@pytest.fixture(scope="module")
def wide(t5):
    return keeping(t5, "a  \n\t\u00a0ñ<{½²µμ…ﬁ北🎉\u200ba")


@given(st.text("ab1. \n\t\u00a0ñ<{½²µμ…ﬁ北🎉\u200b/s>", max_size=30))
def test_any_text_of_the_corpus_characters_decodes_to_itself(wide, text):
    assert round_trip(wide, text) == text.strip()


def test_other_text_keeps_its_published_tokens_and_their_spans(t5, wide):
    text = "The ferry (Harwick–Oslo) cost £3.5m in ２０２４, “Zoé” said."
    assert wide.encode(text, 99) == t5.encode(text, 99)
    first, line_end, second = (wide.encode(part, 99).ids for part in ("It rained.", "a\na", "Oslo"))
    assert wide.encode("It rained.\r\nOslo", 99).ids == [*first, line_end[2], *second]


def test_a_saved_vocabulary_keeps_its_ids_when_it_grows_again(t5, tmp_path):
    (first := keeping(t5, "1½\nMuñoz")).save(tmp_path / "tokenizer.json", with_separator=True)
    loaded = load_tokenizer(tmp_path, t5.special_tokens)
    second = keeping(loaded, text := "1½\n  10² <Muñoz>")
    assert loaded.identity == first.identity != t5.identity
    assert second.encode("1½\nMuñoz", 99) == first.encode("1½\nMuñoz", 99)
    assert round_trip(second, text) == text
    assert second.special.new_characters == (first.separator, first.separator + 1)


def test_a_letter_and_its_combining_mark_are_kept_as_one_letter(t5):
    assert round_trip(keeping(t5, "Mun\u0303oz"), "Mun\u0303oz") == "Muñoz"


def test_mt5_falls_back_on_bytes_and_needs_only_what_its_normaliser_changes(tmp_path):
    tokenizer = find_model(str(write_family(tmp_path, "mt5", byte_fallback=True))).tokenizer
    text = "Łódź 北京 🎉 <0x41>"
    assert round_trip(tokenizer, text) == StandIns(tokenizer).spelled(text) == text
    assert (
        b"".join(tokenizer.pieces()[t] for t in tokenizer.encode(text, 99).ids)[1:] == text.encode()
    )
    grown = keeping(tokenizer, text := f"{text}\n1½")
    assert (grown.characters.added, round_trip(grown, text)) == ("\n½", text)


def test_pegasus_keeps_its_own_line_end(tmp_path):
    tokenizer = find_model(str(write_family(tmp_path, "pegasus"))).tokenizer
    grown = keeping(tokenizer, text := "Muñoz took <5 mg\nin 1½ days")
    assert ("\n" in grown.characters.added, round_trip(grown, text)) == (False, text)


def test_every_split_decodes_to_its_targets_unless_the_vocabulary_is_to_stay(tmp_path, t5):
    files = odd_corpus(tmp_path)
    factsum_jax.prepare(**files, out=tmp_path / "out", config={"model": REAL})
    prepared = open_prepared(tmp_path / "out")
    tokenizer = load_tokenizer(prepared.folder, t5.special_tokens)
    for split, file in files.items():
        decoded = [tokenizer.decode(record.unfiltered.summary) for record in prepared.split(split)]
        assert decoded == [row["summary"] for row in read_rows(file)]
    source, target = prepared.split("train")[0][:2]
    names = [tokenizer.decode(source[a:b]) for a, b in tagged_spans(target.bio_tags)]
    assert "Begoña Núñez" in names
    # Only the other splits' targets have these last two, so a model will not learn them.
    assert StandIns(tokenizer).spelled("Núñez Bjørn 10³") == "Núñez Bjorn 10**3"
    config = {"model": REAL, "data.add_characters": False}
    assert factsum_jax.prepare(**files, out=tmp_path / "none", config=config)["characters"] == ""


def test_lora_learns_the_characters_resumes_and_exports_them(tmp_path, small_config):
    """The base has no spare row, and the test file changes between the two starts."""
    base = write_t5(tmp_path / "base", num_layers=1)
    vocab = find_model(str(base)).tokenizer.separator
    write_t5(base, num_layers=1, vocab_size=vocab)
    config = small_config | {"model": base, "data.add_characters": True, "filter": False}
    config |= {"lora.rank": 2, "jaens": True, "alpha": 0, "steps": 2}
    files = odd_corpus(tmp_path)
    characters = factsum_jax.run(**files, out=tmp_path / "run", config=config)["prepare"][
        "characters"
    ]
    before = np.array(open_model(str(tmp_path / "run")).read_params()["head"]["table"][...])
    write_rows(files["test"], [{"document": "Þór won ₩5.", "summary": "Þór won."}])
    result = factsum_jax.run(**files, out=tmp_path / "run", config=config | {"steps": 4})
    assert (result["train"]["resumed_from"], result["prepare"]["characters"]) == (2, characters)

    factsum_jax.export(tmp_path / "run", out=tmp_path / "export")
    exported = open_model(str(tmp_path / "export"))
    after = np.array(exported.read_params()["head"]["table"][...])
    end = exported.tokenizer.separator + 1
    assert np.flatnonzero((before != after)[:end].any(1)).tolist() == list(range(vocab, end))
    assert json.loads((tmp_path / "export/config.json").read_text())["vocab_size"] == end
    assert exported.tokenizer.characters.rare == result["prepare"]["rare_characters"] != ""
    assert [round_trip(exported.tokenizer, s) for _, s in ODD_PAIRS] == [s for _, s in ODD_PAIRS]


@pytest.mark.parametrize(
    ("document", "read"),
    [
        ("Bjørn Ødegård left Kraków.", "Bjorn Odegard left Kraków."),
        ("Give 25 μg, or 2¼ tablets.", "Give 25 ug, or 2 1/4 tablets."),
        ("Levels of ≤3 or 10⁶ cells", "Levels of less than or equal to 3 or 10**6 cells"),
        ("It cost ₩900 (~$1).", "It cost won 900 (about $1)."),
        ("Fell 5 − 7, ≠ 2", "Fell 5 - 7, not equal to 2"),
    ],
)
def test_a_stand_in_keeps_the_value_and_a_copy_of_it_gets_the_spelling_back(t5, document, read):
    stand_ins = StandIns(t5)
    assert round_trip(t5, stand_ins.spelled(document)) == read
    assert stand_ins.restored(read, document) == document


@pytest.mark.parametrize(
    ("document", "written", "handed_over"),
    [
        ("Mr Peña spoke.", "pena's speech", "Peña's speech"),
        ("Ana Ibáñez spoke.", "A speech by Ibáez.", "A speech by Ibáñez."),
        ("Those on <5 mg were well.", "Doses of 5 mg were safe.", "Doses of <5 mg were safe."),
        ("Five people took <5 mg.", "It had 5 patients.", "It had 5 patients."),
        ("Adults take 5 mg, infants <5 mg.", "Adults take 5 mg.", "Adults take 5 mg."),
        ("Adults take 5 mg, infants <5 mg.", "Infants 5 mg.", "Infants <5 mg."),
        ("It took <5 mg of 15.5 mg.", "It took 15.5 mg.", "It took 15.5 mg."),
        ("Luis Pena beat Ana Peña.", "Ana Pena lost to Luis Pena.", "Ana Peña lost to Luis Pena."),
        ("They found α-synuclein.", "It is a finding.", "It is a finding."),
        ("It won Â£5m of aid.", "It won a £5m grant.", "It won a £5m grant."),
        ("Profit was ¥9bn.", "It made 9bn yen.", "It made 9bn yen."),
        ("Take 50 µg daily.", "Take 50 g daily.", "Take 50 µg daily."),
        ("Take 50 µg daily.", "Take 50 mg daily.", "Take 50 mg daily."),
    ],
)
def test_a_word_is_restored_only_where_it_copies_the_documents(t5, document, written, handed_over):
    assert StandIns(t5).restored(written, document) == handed_over


def test_a_byte_level_vocabulary_needs_no_stand_ins(tokenizer):
    stand_ins = StandIns(tokenizer)
    assert (stand_ins.spelled("Peña ½"), stand_ins.restored("Pena", "Peña")) == ("Peña ½", "Pena")


@pytest.mark.slow
def test_a_published_t5_hands_over_names_and_figures_as_the_document_has_them():
    document = "Bjørn Ødegård was given 25 µg of the drug. Bjørn Ødegård paid ¥300 for the 25 µg."
    summary = factsum_jax.Summarizer(REAL, min_length=25, max_length=40)(document)
    assert [part for part in ("Bjørn Ødegård", "25 µg", "¥300") if part not in summary] == []
