"""Repair, token weights and unlikelihood in training: from one preparation to the loss."""

import shutil
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import factsum_jax
from factsum_jax import InputError
from factsum_jax.entities.stop_words import stop_words
from factsum_jax.models.losses.terms import ForwardPass
from factsum_jax.models.losses.unlikelihood import unlikelihood_loss
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.batches import TrainingExample, collate
from factsum_jax.records.manifest import open_prepared
from factsum_jax.records.packing import Shape
from factsum_jax.runs.folder import RunFolder
from factsum_jax.settings.presets import FAITHFUL, load_config
from factsum_jax.sweeps.arms import expand
from factsum_jax.training.loss import loss_sums
from factsum_jax.training.name_tokens import name_tokens
from factsum_jax.training.setup.automatic import choose_unlikelihood
from factsum_jax.training.setup.resolve import open_split
from tests.helpers import ROOT, SAMPLE, random_examples, write_rows

DOCUMENT = "Okafor scored twice in Oslo."
SUMMARIES = [
    "  Tom Hale wept. Fans saw Daniel Okafor win in Oslo.",
    "Tom Hale visited Oslo.",
    "Okafor won.",
]


@pytest.fixture(scope="module", params=["facebook/bart-base", "google-t5/t5-small"])
def seen(request, tmp_path_factory):
    """Gives a function from settings to each reference, as its text by the weight that it gets."""
    folder, model = tmp_path_factory.mktemp("treated"), find_model(request.param)
    rows = write_rows(
        folder / "in.jsonl", [{"document": DOCUMENT, "summary": s} for s in SUMMARIES]
    )
    config = {"model": request.param, "data": {"matcher": "strict", "drop_overlap": False}}
    factsum_jax.prepare(rows, validation=rows, test=rows, out=folder / "data", config=config)
    prepared, tokenizer = open_prepared(folder / "data"), model.tokenizer

    def references(split="train", **settings):
        config = load_config("paper", settings)
        examples = open_split(prepared, split, config, model.architecture, tokenizer.special)
        found = []
        for at in range(len(examples)):
            assert examples.lengths[at, 1] == len(examples[at].labels)
            batch = collate([[examples[at]]], Shape(1, 32, 64), 0)
            labels, weights = batch.labels[batch.in_summary], batch.weights[batch.in_summary]
            assert set(batch.weights[~batch.in_summary & (batch.target.segments > 0)]) <= {1}
            found.append({w: tokenizer.decode(labels[weights == w].tolist()) for w in set(weights)})
        return found

    return references


def test_one_preparation_serves_the_repair_with_and_without_the_filter(seen):
    assert seen() == [{1: "Okafor won."}]
    assert seen(repair=True) == [{1: "Fans saw Okafor win in Oslo."}, {1: "Okafor won."}]
    assert [each[1] for each in seen(repair=True, filter=False)] == [
        "Tom Hale wept. Fans saw Okafor win in Oslo.",
        *SUMMARIES[1:],
    ]


@pytest.mark.parametrize("jaens", [False, True])
def test_only_the_missing_words_are_masked_and_supported_names_weigh_more(seen, jaens):
    first, *_ = seen(filter=False, mask=True, entity_weight=3, jaens=jaens)
    assert first == {0: "Tom Hale Daniel", 1: "wept. Fans saw Okafor win in.", 3: "Oslo"}


def test_weights_follow_a_name_past_a_dropped_sentence(seen):
    assert seen(repair=True, entity_weight=2)[0] == {1: "Fans saw win in.", 2: "Okafor Oslo"}


def test_validation_is_never_treated(seen):
    treated = seen("validation", repair=True, mask=True, entity_weight=2)
    assert treated == [{1: summary.strip()} for summary in SUMMARIES]


VOCAB = 24
IS_A_NAME = np.arange(VOCAB) % 3 > 0


def weighed_examples():
    random, sizes = np.random.RandomState(0), [(6, 4), (3, 7), (9, 2), *[(2, 2)] * 40]
    return [
        e._replace(weights=random.choice([0.0, 1.0, 2.5], len(e.labels) - 2))
        for e in random_examples(sizes, VOCAB)
    ]


def test_both_losses_equal_their_formulas_for_each_example_of_a_packed_row():
    examples = weighed_examples()
    batch = collate([examples[:2], examples[2:]], Shape(3, 96, 88), 0, np.packbits(IS_A_NAME))
    logits = np.random.RandomState(1).randn(3, 88, VOCAB).astype(np.float32) * 3
    model = SimpleNamespace(config=SimpleNamespace(vocab=VOCAB), bio_head=None)
    sums = loss_sums(ForwardPass(model, batch, None, logits, None), 0.0)

    chances = iter(np.asarray(jax.nn.softmax(logits), float)[batch.target.segments > 0])
    likelihood = unlikelihood = 0.0
    for example in examples:
        for label, weight in zip(example.labels, [1, *example.weights, 1], strict=True):
            p, spared = next(chances), {*example.source, *([label] if weight else [])}
            likelihood -= weight * np.log(p[label])
            unlikelihood -= np.log(
                1 - sum(p[t] for t in np.flatnonzero(IS_A_NAME) if t not in spared)
            )
    assert float(sums["token_loss"]) == pytest.approx(likelihood, rel=1e-5)
    assert float(sums["unlikelihood_loss"]) == pytest.approx(unlikelihood, rel=1e-5)


def test_a_model_that_is_certain_of_an_invented_name_gets_a_finite_push():
    batch = collate([random_examples([(3, 3)], 8)], Shape(1, 4, 4), 0, np.packbits(IS_A_NAME))
    logits = np.where(np.arange(VOCAB) == 22, 200.0, 0.0) * np.ones((1, 4, 1), np.float32)
    grads = jax.grad(lambda x: unlikelihood_loss(ForwardPass(None, batch, None, x, None)))(logits)
    assert np.isfinite(grads).all()
    assert grads[0, :, 22].tolist() == pytest.approx([1, 1, 1, 0])


@pytest.mark.parametrize("model", ["facebook/bart-base", "google-t5/t5-small"])
@pytest.mark.parametrize(
    ("types", "figures"), [(["PERSON"], []), (["PERSON", "MONEY"], ["12", "forty"])]
)
def test_the_candidates_are_capitalised_words_and_figures_on_request(model, types, figures):
    tokenizer = find_model(model).tokenizer
    chosen = np.unpackbits(name_tokens(tokenizer, types, stop_words(), 51200))
    ids = tokenizer.encode("so London saw 12 men. The forty met John", 99).ids
    assert sorted(tokenizer.decode([i]) for i in ids if chosen[i]) == sorted(
        [*figures, "John", "London"]
    )


@pytest.mark.parametrize(
    ("case", "is_pushed"), [(str, True), (str.lower, False), (str.upper, False)]
)
def test_no_name_is_pushed_against_if_the_sources_are_in_another_case(tokenizer, case, is_pushed):
    source = tokenizer.encode_source(case("We met John in London."), 32).ids
    labels = tokenizer.encode("They saw John in London.", 32).ids
    sample = [TrainingExample(source, [], [*labels, tokenizer.eos], 0)]
    chosen = np.unpackbits(name_tokens(tokenizer, ["MONEY"], stop_words(), 51200, sample))
    assert chosen[tokenizer.encode(" Paris 12", 9).ids].tolist() == [is_pushed, True]


@pytest.mark.parametrize(
    "setting",
    [
        {"repair": True},
        {"mask": True},
        {"entity_weight": 2},
        {"jaens_form": "words", "jaens": True},
    ],
)
def test_a_folder_of_version_1_says_to_prepare_again(tmp_path, monkeypatch, setting):
    shutil.unpack_archive(ROOT / "tests" / "stored" / "1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    config, files = {"model": "model"} | setting, {split: f"{split}.jsonl" for split in SAMPLE}
    with pytest.raises(InputError, match=f"cannot serve {next(iter(setting))}.*Prepare again"):
        factsum_jax.train(config, data="run/data", workdir="new")
    with pytest.raises(InputError, match="Prepare again"):
        factsum_jax.prepare(**files, out="run/data", config=config)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("given", "supported", "weight"),
    [(None, 0.5, 8), (None, 0.9, 8), (None, 0.95, 4), (None, 1, 1), (None, None, 1), (8, 1, 8)],
)
def test_unlikelihood_is_weaker_where_references_seldom_invent(given, supported, weight):
    config = load_config({"unlikelihood": given})
    assert choose_unlikelihood(config, supported).unlikelihood == weight


def test_faithful_trains_on_every_pair_and_logs_its_term(tmp_path, small_config):
    overrides = small_config | FAITHFUL | {"steps": 2}
    result = factsum_jax.run(**SAMPLE, out=tmp_path, config="faithful", overrides=overrides)
    line, weight = result["train"], RunFolder(tmp_path).config().unlikelihood
    supported = open_prepared(tmp_path / "data").manifest["splits"]["train"]["precision_source"]
    assert weight == choose_unlikelihood(load_config(None), supported).unlikelihood
    assert line["unlikelihood_loss"] > 0
    assert line["loss"] == pytest.approx(line["token_loss"] + weight * line["unlikelihood_loss"])
    factsum_jax.export(tmp_path, out=tmp_path / "export")
    assert "used: mask, unlikelihood" in (tmp_path / "export" / "README.md").read_text()


@pytest.mark.parametrize("base", [None, "faithful"])
def test_the_faithful_arms_run_from_no_treatment_to_the_preset(base):
    first, *_, last = (arm.config for arm in expand("faithful", {}, load_config(base)))
    assert last == load_config("faithful")
    assert first == load_config("plain", {"data.digits": "auto"})  # All share their records.


def test_a_prepared_folder_has_the_stop_words_or_else_takes_spacys(prepared, tmp_path, monkeypatch):
    older, expected = shutil.copytree(prepared, tmp_path / "older"), stop_words()
    (older / "stop_words.json").unlink()
    assert open_prepared(older).stop_words() == expected
    monkeypatch.setattr("factsum_jax.records.manifest.stop_words", None)
    assert open_prepared(prepared).stop_words() == expected
