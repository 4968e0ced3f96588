"""The peer's side of `benchmarks.train`: transformers' model, with perfect length grouping."""

import time
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.harness import serve
from factsum_jax.kernels.cpu.allocator import keep_freed_memory
from factsum_jax.pretrained.config_json import to_transformers
from factsum_jax.pretrained.model import architecture_of

_DROPOUT = {
    "bart": {"dropout": 0.1, "attention_dropout": 0.1, "activation_dropout": 0.0},
    "t5": {"dropout_rate": 0.1},
}


def grouped(lengths: np.ndarray, tokens: float, count: int) -> list[np.ndarray]:
    """Sorts the corpus, cuts it into updates of `tokens` on average, and takes an even spread."""
    ordered = lengths[np.argsort(lengths[:, 0], kind="stable")]
    update = (ordered[:, 0].cumsum() - ordered[:, 0] / 2) // tokens
    chosen = np.floor((np.arange(count) + 0.5) / count * (update[-1] + 1))
    return [ordered[update == number] for number in chosen]


def measure(
    model: str,
    lengths: list[list[int]],
    steps: int,
    precision: str,
    platform: str,
    source_tokens_per_update: float,
    attention: str,
    compiled: bool = False,
    tune_allocator: bool = True,
    rank: int = 0,
    dropout: dict[str, float] | None = None,
) -> dict[str, Any]:
    if tune_allocator:
        keep_freed_memory()
    device = {"cpu": "cpu", "gpu": "cuda"}[platform]
    sizes = architecture_of(model)
    rates = _DROPOUT[sizes.family] | (dropout or {})
    config = transformers.AutoConfig.for_model(**to_transformers(sizes), **rates)
    aligned = 8 if device == "cuda" else 1  # A GPU's kernels are quicker on such lengths.
    config.vocab_size += -config.vocab_size % aligned
    with torch.device(device):
        network = transformers.AutoModelForSeq2SeqLM.from_config(
            config, attn_implementation=attention
        ).train()
    if rank:
        import peft  # Not at the top: an accelerator image may lack it.

        adapters = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
        network = peft.get_peft_model(network, adapters).get_base_model().train()
    trained = [weight for weight in network.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, 3e-5, weight_decay=0.01, fused=True)

    def cross_entropy(logits: Any, labels: Any) -> Any:
        flat = logits.flatten(0, 1).float(), labels.flatten()
        return torch.nn.functional.cross_entropy(*flat, label_smoothing=0.1)

    torch._dynamo.config.recompile_limit = 64  # Past it, a layer would run uncompiled.
    loss = torch.compile(cross_entropy, dynamic=True) if compiled else cross_entropy
    # Layer by layer, one compilation serves a whole stack. All at once, it takes many minutes.
    for layer in network.modules() if compiled else ():
        if isinstance(layer, transformers.GradientCheckpointingLayer):
            layer.compile(dynamic=True)

    def forward(source: Any, mask: Any, target: Any, labels: Any) -> Any:
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16"):
            return loss(network(source, mask, target, use_cache=False).logits, labels)

    def tensors(sizes: np.ndarray) -> list[Any]:
        mask, real = (
            torch.arange(n.max() + -n.max() % aligned) < torch.tensor(n)[:, None] for n in sizes.T
        )
        source, target = (torch.randint(4, config.vocab_size, m.shape) for m in (mask, real))
        return [x.to(device) for x in (source, mask.long(), target, target.where(real, -100))]

    def run(batches: list[list[Any]]) -> float:
        start = time.perf_counter()
        for batch in batches:
            forward(*batch).backward()
            torch.nn.utils.clip_grad_norm_(trained, 0.1, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
        getattr(torch, device).synchronize()
        return time.perf_counter() - start

    groups = grouped(np.array(lengths), source_tokens_per_update, steps)
    batches = [tensors(group) for group in groups]
    # Where a new shape costs a compilation or a kernel search, every shape is warmed up.
    every_shape = compiled or precision == "bfloat16"
    run(batches if every_shape else [batches[0], batches[-1]])
    return {
        "tokens_per_second": np.concatenate(groups).sum() / run(batches),
        "peak_device_gb": torch.cuda.max_memory_allocated() / 1e9 if device == "cuda" else None,
    }


if __name__ == "__main__":
    serve(measure)
