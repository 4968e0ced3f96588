"""PEGASUS and mT5, as far as they can be tested without transformers. See parity/ for the rest."""

import json

import numpy as np
import pytest
import tokenizers
from safetensors.numpy import load_file, save_file

import factsum_jax
from factsum_jax.models.families.pegasus import sinusoids
from factsum_jax.pretrained.model import find_model
from factsum_jax.pretrained.tokenizer import load_tokenizer
from tests.helpers import SAMPLE, read_rows, write_family


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: write_family(tmp_path_factory.mktemp(name), name) for name in ("pegasus", "mt5")}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", " \n\n\t "])
def test_pegasus_reads_and_writes_a_line_end_as_its_own_token(folders, tmp_path, line_end):
    model = find_model(str(folders["pegasus"]))
    model.tokenizer.save(tmp_path / "tokenizer.json")
    saved = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    saved.add_special_tokens(["<n>"])  # It must not be dropped as the others are.
    saved.save(str(tmp_path / "tokenizer.json"))
    text = line_end.join(["", "It rained.", "The town was wet.", ""])
    for tokenizer in model.tokenizer, load_tokenizer(tmp_path, model.architecture.special_tokens):
        ids, spans, *_ = tokenizer.encode(text, 99)
        assert ids.count(106) == 1  # This is its id in the published vocabulary too.
        assert tokenizer.decode(ids) == "It rained.\nThe town was wet."
        assert tokenizer.pieces()[106] == b"\n"
        after = spans[ids.index(106) + 1 :]
        assert text[after[0][0] : after[-1][1]] == "The town was wet."


@pytest.mark.parametrize(
    ("family", "mask"), [("pegasus", "<mask_1> <unk_7>"), ("mt5", "<extra_id_0> <pad>")]
)
def test_text_never_becomes_a_special_token(folders, family, mask):
    tokenizer = find_model(str(folders[family])).tokenizer
    special = {at for at, piece in enumerate(tokenizer.pieces()) if not piece}
    (unknown,) = set(tokenizer.encode("北", 9).ids) & special
    assert set(tokenizer.encode(f"a {mask} </s>", 99).ids) & special <= {unknown}
    gap = tokenizer.encode_source("It rained.", 99, gaps=[0]).ids[0]
    assert gap == {"pegasus": 2, "mt5": 5}[family]


@pytest.mark.parametrize("family", ["pegasus", "mt5"])
def test_all_three_methods_train_and_the_export_writes_the_same(
    folders, small_config, tmp_path, family
):
    base = write_family(tmp_path / "base", family)
    tensors = load_file(base / "model.safetensors")  # Older checkpoints have no position tables.
    save_file(
        {k: v for k, v in tensors.items() if "positions" not in k}, base / "model.safetensors"
    )
    config = small_config | {"model": base, "jaens": True, "steps": 2}
    result = factsum_jax.run(**SAMPLE, out=tmp_path / "run", config=config)["train"]
    assert result["validation_loss"] < result["initial_validation_loss"]
    assert result["bio_loss"] > 0
    factsum_jax.export(tmp_path / "run", out=tmp_path / "export")
    assert json.loads((tmp_path / "export/config.json").read_text())["model_type"] == family
    rows = read_rows(tmp_path / "run/outputs.jsonl")
    written = factsum_jax.Summarizer(tmp_path / "export")(row["document"] for row in rows)
    assert written == [row["hypothesis"] for row in rows]
    exported = load_file(tmp_path / "export/model.safetensors")
    tables = [table for name, table in exported.items() if "positions" in name]
    np.testing.assert_array_equal(tables, [sinusoids(128, 16)] * 2 * (family == "pegasus"))


def test_a_decoder_only_model_is_told_what_does_work(tmp_path, cli):
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    status, _, error = cli("run", f"--config.model={tmp_path}", "--out", tmp_path / "run")
    assert status == 2
    assert all(
        word in error for word in ("decoder-only", "factsum filter", "factsum score", ".check")
    )
