"""Both sides of `benchmarks.accelerator`'s generation: random weights, outputs of one length."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.harness import serve
from factsum_jax.models.architecture import Architecture
from factsum_jax.pretrained.config_json import to_transformers
from factsum_jax.pretrained.model import architecture_of

_BEAMS, _NGRAM = 4, 3

Generate = Callable[[list[list[int]]], list[list[int]]]  # From sources to outputs.


def measure(
    side: str, model: str, lengths: list[int], output: int, batch_size: int, precision: str
) -> dict[str, Any]:
    """The second pass is timed."""
    architecture, random = architecture_of(model), np.random.RandomState(0)
    sources = [random.randint(4, architecture.vocab, n).tolist() for n in lengths]
    load = {"factsum": _ours, "transformers": _transformers}[side]
    generate = load(architecture, output, batch_size, precision)
    generate(sources)
    start = time.perf_counter()
    outputs = generate(sources)
    rate = len(sources) / (time.perf_counter() - start)
    return {"documents_per_second": rate, "tokens": sum(map(len, outputs))}


def _ours(architecture: Architecture, output: int, batch_size: int, precision: str) -> Generate:
    import jax

    from factsum_jax.decoding.choose_engine import engine_for
    from factsum_jax.decoding.continuous_batching import Task, decode
    from factsum_jax.decoding.settings import SearchSettings
    from factsum_jax.distributed.mesh import data_mesh
    from factsum_jax.kernels.choose import decoding_backend
    from factsum_jax.models.encoder_decoder import abstract_model

    shapes, random = abstract_model(architecture)[1], np.random.default_rng(0)
    params = jax.tree.map(lambda x: 0.05 * (random.random(x.shape, np.float32) - 0.5), shapes)
    mesh = data_mesh(jax.devices()[:1])
    engine = engine_for(
        architecture, params, decoding_backend(precision), architecture.usual_source, mesh
    )
    search = SearchSettings(
        _BEAMS, output, output, no_repeat_ngram=_NGRAM, start=architecture.decoder_start, eos=2
    )
    return lambda sources: [
        task.candidates[0] for task in decode(engine, search, map(Task, sources), batch_size)
    ]


def _transformers(
    architecture: Architecture, output: int, batch_size: int, precision: str
) -> Generate:
    import torch
    import transformers

    with torch.device(device := "cuda" if torch.cuda.is_available() else "cpu"):
        config = transformers.AutoConfig.for_model(**to_transformers(architecture))
        theirs = transformers.AutoModelForSeq2SeqLM.from_config(config)
    theirs = theirs.to(getattr(torch, precision)).eval()
    search = {"num_beams": _BEAMS, "no_repeat_ngram_size": _NGRAM}

    @torch.inference_mode()
    def generate(sources: list[list[int]]) -> list[list[int]]:
        ordered, outputs = [torch.tensor(ids) for ids in sorted(sources, key=len)], []
        for at in range(0, len(ordered), batch_size):
            ids = torch.nn.utils.rnn.pad_sequence(ordered[at : at + batch_size], True).to(device)
            outputs += theirs.generate(
                ids, attention_mask=ids > 0, min_length=output, max_length=output, **search
            ).tolist()
        return outputs

    return generate


if __name__ == "__main__":
    serve(measure)
