"""A target is cut only at the model's limit, and then at a sentence's end."""

import pytest

import factsum_jax
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.jaens import JaensInWords
from factsum_jax.records.manifest import open_prepared
from factsum_jax.records.preparing.target_cut import whole_sentences
from factsum_jax.settings.presets import PAPER
from tests.helpers import write_model, write_rows

SENTENCE = "The ferry was late again on that day, and nobody could say why."


def first_target(folder, summary, config):
    rows = [{"document": f"Oslo and Lisbon had {n} ferries.", "summary": summary} for n in range(3)]
    factsum_jax.prepare(write_rows(folder / "in.jsonl", rows), out=folder / "out", config=config)
    prepared = open_prepared(folder / "out")
    return prepared.split("train")[0].unfiltered, prepared.manifest["splits"]["train"]


def test_a_long_target_is_whole_unless_the_paper_is_asked_for(tmp_path_factory, tokenizer):
    summary = " ".join([SENTENCE] * 40)
    target, counts = first_target(tmp_path_factory.mktemp("own"), summary, {})
    assert (tokenizer.decode(target.summary), counts["summaries_cut"]) == (summary, 0)
    target, counts = first_target(tmp_path_factory.mktemp("paper"), summary, PAPER)
    assert (target.summary, counts["summaries_cut"]) == (tokenizer.encode(summary, 256).ids, 1)


def test_past_the_models_limit_a_target_keeps_whole_sentences_and_only_their_names(tmp_path):
    model = find_model(str(write_model(tmp_path / "model")))
    summary = " ".join(["It rained in Oslo.", *[SENTENCE] * 9, "It was dry in Lisbon."])
    target, counts = first_target(tmp_path, summary, {"model": model.name})
    tokenizer = model.tokenizer
    kept = tokenizer.decode(target.summary)
    assert (summary.startswith(kept), kept.endswith("why."), counts["summaries_cut"]) == (1, 1, 1)
    assert tokenizer.encode(f"{kept} {SENTENCE}", model.summary_room).cut
    assert (tokenizer.decode(target.entities), len(target.marks)) == ("Oslo", len(target.summary))
    assert len(JaensInWords(tokenizer.special).build(target)) <= model.architecture.max_positions


@pytest.mark.parametrize(
    ("kept", "lost"),
    [
        ("It rained.", " Dr. Venn of the U.S. Navy said that the harbour would stay shut."),
        ("1. It rained.", "\n2. The harbour was shut for the rest of the week, they said."),
        ("It rained.", "\n\n**Effects:**\n- The harbour was shut for the rest of the week."),
        ("It rained.", "\n## Effects\nThe harbour was shut for the rest of the week."),
        ("one two three four five six seven eight nine ten and", " antidisestablishmentarianism"),
    ],
)
def test_a_cut_leaves_no_half_sentence_marker_heading_or_half_word(tokenizer, kept, lost):
    assert whole_sentences(kept + lost, tokenizer, 13) == kept
