"""Runs the peers of `benchmarks.generate`, which are transformers and CTranslate2."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import loky
import torch
import transformers

from benchmarks.harness import serve
from factsum_jax.kernels.cpu.allocator import keep_freed_memory

Batches = Callable[[list[list[int]]], list[list[int]]]  # From sources to outputs, as ids.


def measure(
    peer: str, model: str, sources: list[list[int]], settings: dict[str, Any], **options: Any
) -> dict[str, Any]:
    """Times a peer on `sources`, which are our tokens, so that both sides read the same."""
    keep_freed_memory()
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    load: Any = {"transformers": _transformers, "ctranslate2": _ctranslate2}[peer]
    generate = load(model, tokenizer, settings, **options)
    generate([sources[0][:31] + sources[0][-1:]])

    start = time.perf_counter()
    order = sorted(range(len(sources)), key=lambda at: -len(sources[at]))
    by_place = dict(zip(order, generate([sources[at] for at in order]), strict=True))
    tokens = [by_place[at] for at in range(len(sources))]
    texts = tokenizer.batch_decode(
        tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    rate = len(sources) / (time.perf_counter() - start)
    return {"documents_per_second": rate, "texts": [text.strip() for text in texts]}


def _transformers(name: str, tokenizer: Any, settings: dict[str, Any], batch_size: int) -> Batches:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, use_safetensors=True)
    model = model.to(device).eval()

    def generate(sources: list[list[int]]) -> list[list[int]]:
        outputs = []
        for at in range(0, len(sources), batch_size):
            batch = tokenizer.pad({"input_ids": sources[at : at + batch_size]}, return_tensors="pt")
            with torch.inference_mode():
                outputs += model.generate(**batch.to(device), **settings).tolist()
        eos = tokenizer.eos_token_id  # Padding follows it.
        return [row[: row.index(eos, 1) + 1] if eos in row[1:] else row for row in outputs]

    return generate


def _ctranslate2(
    name: str,
    tokenizer: Any,
    settings: dict[str, Any],
    batch_size: int,
    scratch: str,
    precision: str,
    workers: int = 1,
) -> Batches:
    import ctranslate2

    if not (converted := Path(scratch, "ctranslate2")).exists():
        ctranslate2.converters.TransformersConverter(name).convert(str(converted))
    translator = ctranslate2.Translator(
        str(converted),
        device="auto",
        compute_type=precision,
        inter_threads=workers,
        intra_threads=max(loky.cpu_count() // workers, 1),
    )
    first = settings["forced_bos_token_id"]

    def generate(sources: list[list[int]]) -> list[list[int]]:
        forced = None if first is None else [tokenizer.convert_ids_to_tokens([first])]
        results = translator.translate_batch(
            [tokenizer.convert_ids_to_tokens(source) for source in sources],
            target_prefix=forced and forced * len(sources),
            max_batch_size=batch_size,
            max_input_length=0,  # It would cut at 1,024.
            beam_size=settings["num_beams"],
            length_penalty=settings["length_penalty"],
            no_repeat_ngram_size=settings["no_repeat_ngram_size"],
            # It counts neither the start token nor the end.
            min_decoding_length=max(settings["min_length"] - 1, 0),
            max_decoding_length=settings["max_length"] - 2,
        )
        return [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]

    return generate


if __name__ == "__main__":
    serve(measure)
