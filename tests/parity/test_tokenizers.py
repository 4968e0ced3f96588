"""PEGASUS's and mT5's tokenizers against transformers', in each layout that is published."""

import json

import pytest
import transformers

from factsum_jax.pretrained.model import find_model
from tests.helpers import SAMPLE, read_rows, write_family

TEXTS = [row["document"] for row in read_rows(SAMPLE["test"])] + ["Zoë’s ﬁne  “café” £3½m 北京"]


@pytest.mark.parametrize("layout", ["spiece.model", "tokenizer.json", "both"])
@pytest.mark.parametrize("family", ["pegasus", "mt5"])
def test_text_gets_the_same_ids_and_comes_back_the_same(tmp_path, family, layout):
    write_family(tmp_path, family)
    if family == "mt5":
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"extra_ids": 0}))
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    if layout != "spiece.model":
        theirs.save_pretrained(tmp_path)
        assert (tmp_path / "tokenizer.json").exists()
    if layout == "tokenizer.json":
        (tmp_path / "spiece.model").unlink()
    ours = find_model(str(tmp_path)).tokenizer
    assert (ours.separator, ours.eos, ours.pad) == (len(theirs), 1, 0)
    for text in *TEXTS, "It rained.\nOslo was wet.":
        marked = text.replace("\n", "<n>") if family == "pegasus" else text
        ids = ours.encode_source(text, 999).ids
        assert ids == theirs(marked)["input_ids"]
        written = theirs.decode(ids, skip_special_tokens=True).strip()
        assert ours.decode(ids) == written.replace("<n>", "\n")
