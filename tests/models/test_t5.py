"""T5's tokenizer, prefix and packed rows. `parity/` holds its arithmetic to transformers'."""

import shutil

import jax
import numpy as np
import pytest

import factsum_jax
from factsum_jax.entities.bio import UNLABELLED, tagged_spans
from factsum_jax.kernels.cpu.backends import CpuBackend
from factsum_jax.models.build import abstract_model
from factsum_jax.models.losses.terms import forward_pass
from factsum_jax.models.mode import Mode
from factsum_jax.pretrained.model import find_model
from factsum_jax.pretrained.tokenizer import load_tokenizer
from factsum_jax.pretrained.weights import initial_params
from factsum_jax.records.batches import collate
from factsum_jax.records.manifest import open_prepared
from factsum_jax.records.packing import Shape
from factsum_jax.training.loss import loss_sums
from tests.helpers import random_examples, write_model, write_rows, write_t5_tokenizer

REAL = "google-t5/t5-small"


def test_packed_rows_keep_their_relative_positions(small_t5):
    model = find_model(str(small_t5))
    graph = abstract_model(model.architecture)[0]
    params = initial_params(model.architecture, model.weight_files(), 0, 600)
    examples = random_examples([(100, 3), (9, 30), (140, 7)], 600)

    def gradients(rows, shape, mode):
        batch = collate(rows, shape, 0)

        def loss(params):
            return loss_sums(forward_pass(graph, params, batch, mode), 0)["token_loss"] / 40

        return jax.jit(jax.value_and_grad(loss))(params)

    alone = gradients([[example] for example in examples], Shape(3, 140, 30), Mode())
    packed = gradients([examples], Shape(1, 260, 48), Mode(CpuBackend()))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5, rtol=1e-5), packed, alone)
    assert np.abs(packed[1]["encoder"]["relative"]["table"][...]).max() > 1e-4


@pytest.mark.parametrize(
    ("prefix", "read"), [(None, "summarize: "), ("", ""), ("Oslo news: ", "Oslo news: ")]
)
def test_the_prefix_is_read_and_never_tagged(tmp_path, prefix, read):
    document = 'Oslo is wet.  He said "Zelenka  Smith won" in\nOslo.'
    source = write_rows(tmp_path / "in", [{"document": document, "summary": "It rained in Oslo."}])
    config = {"model": REAL, "data.prefix": prefix, "data.drop_overlap": False}
    factsum_jax.prepare(source, validation=source, test=source, out=tmp_path / "out", config=config)
    record, tokenizer = (
        open_prepared(tmp_path / "out").split("train")[0],
        find_model(REAL).tokenizer,
    )
    tags = record.unfiltered.bio_tags
    assert tokenizer.decode(record.source) == " ".join(f"{read}{document}".split())
    assert [tokenizer.decode(record.source[a:b]) for a, b in tagged_spans(tags)] == ["Oslo"] * 2
    unlabelled = [id for id, tag in zip(record.source, tags, strict=True) if tag == UNLABELLED]
    assert (tokenizer.decode(unlabelled), unlabelled[-1]) == (read.strip(), tokenizer.eos)


def test_text_never_becomes_a_special_token():
    tokenizer = find_model(REAL).tokenizer
    ids = tokenizer.encode("a </s> b<pad> <extra_id_0><summary>", 99).ids
    assert [token for token in ids if token < 2 or token >= 32000] == []


def test_white_space_does_not_hide_the_text_after_it():
    tokenizer = find_model(REAL).tokenizer
    encoded = tokenizer.encode("Rain" + " " * 5000 + "fell", 4)
    assert (tokenizer.decode(encoded.ids), encoded.cut) == ("Rain fell", False)


def test_a_sentencepiece_file_alone_is_the_same_tokenizer(tmp_path):
    model, text = find_model(REAL), "Zoë’s  ﬁne\n“café” £3½m 🎉 <extra_id_1>"
    shutil.copy(model.folder / "spiece.model", tmp_path)
    alone, whole = load_tokenizer(tmp_path, model.architecture.special_tokens), model.tokenizer
    assert (alone.identity, alone.encode(text, 99)) == (whole.identity, whole.encode(text, 99))


def test_another_familys_tokenizer_is_refused(tmp_path):
    write_t5_tokenizer(write_model(tmp_path))
    with pytest.raises(factsum_jax.InputError, match="another family"):
        find_model(str(tmp_path))
