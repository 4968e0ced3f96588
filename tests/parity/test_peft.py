"""LoRA against PEFT."""

import warnings
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import peft
import pytest
import tokenizers
import torch
from flax import nnx

import factsum_jax
from factsum_jax.decoding.loading import open_model
from factsum_jax.kernels.cpu.backends import CpuBackend
from factsum_jax.models.architecture import Lora
from factsum_jax.models.build import abstract_model
from factsum_jax.models.lora import split_trained
from factsum_jax.models.mode import Mode
from factsum_jax.pretrained.model import find_model
from factsum_jax.pretrained.peft_adapter import adapter_tensors
from factsum_jax.records.batches import TrainingExample, collate
from factsum_jax.records.packing import Shape
from factsum_jax.runs.weights import first_weights
from factsum_jax.settings.schema import Config
from factsum_jax.training.step import StepInput, accumulate_gradients
from tests.helpers import (
    SAMPLE,
    random_examples,
    read_rows,
    write_family,
    write_model,
    write_tokenizer,
)
from tests.parity.models import (
    VOCAB,
    random_bart,
    random_mt5,
    random_pegasus,
    random_t5,
)
from tests.parity.test_transformers import (
    LENGTHS,
    SMOOTHING,
    TARGET_TOKENS,
    assert_close_to,
    in_f64,
    their_output,
)

EXAMPLES = random_examples(LENGTHS, VOCAB)


def our_logits(architecture, params, examples):
    batch = collate([examples], Shape(1, 384, 40), architecture.decoder_start)
    network = nnx.merge(abstract_model(architecture)[0], params)
    logits = jax.jit(lambda: network(batch.source, batch.target, Mode(CpuBackend()))[0])()
    return logits[0, :TARGET_TOKENS, : architecture.vocab]


@pytest.mark.parametrize("make", [random_bart, random_t5, random_mt5, random_pegasus])
def test_logits_and_gradients_equal_pefts(tmp_path, make):
    settings = peft.LoraConfig(r=4, lora_alpha=6, target_modules="all-linear")
    theirs = peft.get_peft_model(in_f64(make(tmp_path)), settings).double().eval()
    model, random = find_model(str(tmp_path)), np.random.RandomState(0)
    architecture = replace(model.architecture, lora=Lora(4, 6.0))
    trained, frozen = split_trained(first_weights(model, architecture, Config()), architecture.lora)
    trained = jax.tree.map(lambda x: 0.1 * random.randn(*x.shape).astype(np.float32), trained)
    tensors = adapter_tensors(architecture, trained)
    assert tensors.keys() == peft.get_peft_model_state_dict(theirs).keys()
    peft.set_peft_model_state_dict(theirs, {k: torch.tensor(v) for k, v in tensors.items()})

    logits = torch.cat([their_output(theirs, example).logits[0] for example in EXAMPLES])
    labels = torch.tensor([label for example in EXAMPLES for label in example.labels])
    torch.nn.functional.cross_entropy(logits, labels, label_smoothing=SMOOTHING).backward()
    found = our_logits(architecture, nnx.merge_state(frozen, trained), EXAMPLES)
    assert_close_to({"": found}, {"": logits})

    batch = collate([EXAMPLES], Shape(1, 384, 40), architecture.decoder_start)
    inputs = jax.tree.map(lambda x: x[None], StepInput(batch, np.zeros(1, np.uint32)))
    graph, weights = abstract_model(architecture)[0], {"alpha": 0, "unlikelihood": 0}
    grads, _ = jax.jit(
        lambda p, f: accumulate_gradients(
            graph, Mode(CpuBackend()), SMOOTHING, p, inputs, weights, f
        )
    )(trained, frozen)
    wanted = {
        n.replace(".default", ""): p.grad for n, p in theirs.named_parameters() if p.requires_grad
    }
    assert_close_to(adapter_tensors(architecture, grads), wanted)


def bart_with_no_spare_row(folder):
    """As in bart-base, <mask> has the last row, so that a separator needs a new one."""
    write_model(folder, VOCAB, layers=1)
    write_tokenizer(folder, VOCAB - 1)
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens(["<mask>"])
    tokenizer.save(str(folder / "tokenizer.json"))


@pytest.mark.parametrize(
    ("make", "jaens"),
    [
        (bart_with_no_spare_row, False),
        (bart_with_no_spare_row, True),
        (partial(write_family, family="mt5"), True),
    ],
)
def test_peft_loads_an_exported_adapter(tmp_path, small_config, make, jaens):
    make(tmp_path / "base")
    config = small_config | {"model": tmp_path / "base", "lora.rank": 2, "jaens": jaens}
    config |= {"optimizer.learning_rate": 0.02, "checkpoint_every": 6}
    factsum_jax.run(**SAMPLE, out=tmp_path / "run", config=config)
    factsum_jax.export(tmp_path / "run", out=(folder := tmp_path / "adapter"), adapter=True)

    row = read_rows(tmp_path / "run" / "outputs.jsonl")[0]
    recipe = (folder / "README.md").read_text().split("```")[1].removeprefix("python")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", module="peft")  # It warns of any weight that it misses.
        found = {"folder": str(folder), "base": str(tmp_path / "base"), "document": row["document"]}
        exec(recipe, found)
    assert jaens or found["summary"] == row["hypothesis"]

    run = open_model(str(tmp_path / "run"))
    separator = [run.tokenizer.separator] * jaens
    examples = [
        TrainingExample(e.source[:30], e.bio_tags[:30], [*separator, *e.labels[jaens:]], 0)
        for e in EXAMPLES
    ]
    wanted = torch.cat([their_output(found["model"], example).logits[0] for example in examples])
    assert_close_to({"": our_logits(run.architecture, run.read_params(), examples)}, {"": wanted})
