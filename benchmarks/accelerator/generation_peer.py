"""transformers' side of the part `generation`: bf16 and SDPA, on articles sorted by length."""

import time
from contextlib import suppress
from typing import Any

import torch
import transformers

from benchmarks.harness import serve, show


def measure(
    model: str, texts: list[str], beams: int, length: int, batches: list[int], compiled: bool
) -> dict[str, Any]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        model, dtype=torch.bfloat16, attn_implementation="sdpa"
    ).to(device)

    @torch.inference_mode()
    def summarise(size: int) -> list[str]:
        sources = sorted(tokenizer(texts, truncation=True, max_length=1024).input_ids, key=len)
        summaries = []
        for at in range(0, len(sources), size):
            some = {"input_ids": sources[at : at + size]}
            batch = tokenizer.pad(some, pad_to_multiple_of=8, return_tensors="pt").to(device)
            ids = network.generate(**batch, num_beams=beams, min_length=length, max_length=length)
            summaries += tokenizer.batch_decode(ids, skip_special_tokens=True)
        return summaries

    def rate(size: int, form: str = "") -> float:
        summarise(size)  # Warm up: each new shape may trigger autotuning.
        start = time.perf_counter()
        found = len(summarise(size)) / (time.perf_counter() - start)
        show({f"articles_per_second, in batches of {size}{form}": found})
        return found

    rates = {}
    for size in batches:
        with suppress(torch.OutOfMemoryError):
            rates[size] = rate(size)
    best = max(rates.values())
    if compiled:  # transformers itself compiles only greedy search and sampling.
        torch._dynamo.config.recompile_limit = 64  # Past it, a layer would run uncompiled.
        for layer in network.modules():
            if isinstance(layer, transformers.GradientCheckpointingLayer):
                layer.compile(dynamic=True)
        best = max(best, rate(max(rates, key=rates.__getitem__), ", compiled"))
    return {"articles_per_second": best}


if __name__ == "__main__":
    serve(measure)
