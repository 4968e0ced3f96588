"""An export with added characters gives transformers and PEFT the same tokens and logits."""

from functools import partial

import pytest
import torch

import factsum_jax
from factsum_jax.decoding.loading import open_model
from factsum_jax.records.batches import TrainingExample
from tests.helpers import ODD_PAIRS, odd_corpus, write_family
from tests.parity.models import random_t5
from tests.parity.test_peft import EXAMPLES, our_logits
from tests.parity.test_transformers import assert_close_to, their_output

BASES = {
    "t5": (t5 := partial(random_t5, num_layers=1, num_decoder_layers=1)),
    "t5 with no spare row": lambda folder: t5(folder, vocab_size=_pieces(folder)),
    "mt5": lambda folder: write_family(folder, "mt5", byte_fallback=True, vocab_size=490),
    "pegasus": lambda folder: write_family(folder, "pegasus"),
}


def _pieces(folder):
    t5(folder)
    return open_model(str(folder)).tokenizer.separator


@pytest.mark.parametrize("base", BASES)
def test_the_cards_code_loads_the_added_characters(tmp_path, small_config, base, their_warnings):
    BASES[base](tmp_path / "base")
    config = small_config | {"model": tmp_path / "base", "data.add_characters": True, "alpha": 0}
    config |= {"filter": False, "lora.rank": 2, "steps": 2, "data.max_source_length": 128}
    factsum_jax.prepare(**odd_corpus(tmp_path), out=tmp_path / "data", config=config)
    factsum_jax.train(config, data=tmp_path / "data", workdir=tmp_path / "run")
    run = open_model(str(tmp_path / "run"))
    ours, last = run.tokenizer, run.tokenizer.separator - 1
    examples = [
        TrainingExample([last, *e.source[:30]], e.bio_tags[:31], [last, *e.labels[1:]], 0)
        for e in EXAMPLES
    ]
    examples = [
        e._replace(source=[min(t, last) for t in e.source], labels=[min(t, last) for t in e.labels])
        for e in examples
    ]
    logits = our_logits(run.architecture, run.read_params(), examples)
    for adapter in False, True:
        folder = tmp_path / f"adapter={adapter}"
        factsum_jax.export(tmp_path / "run", out=folder, adapter=adapter)
        code = (folder / "README.md").read_text().split("```")[1].removeprefix("python")
        found = {"folder": str(folder), "base": str(tmp_path / "base"), "document": ODD_PAIRS[0][0]}
        exec(code, found)
        for text in (text for _, text in ODD_PAIRS if not (ours.line_end and "\n" in text)):
            ids = found["tokenizer"](text)["input_ids"]
            assert ids == ours.encode_source(text, 999).ids
            assert found["tokenizer"].decode(ids, skip_special_tokens=True) == text
        wanted = torch.cat([their_output(found["model"], e).logits[0] for e in examples])
        assert_close_to({"": logits}, {"": wanted})
    assert [warning for warning in their_warnings if "token" in warning.lower()] == []
