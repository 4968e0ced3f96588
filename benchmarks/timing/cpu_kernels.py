"""What each CPU optimisation gains: the time of a step without it, over the time with it.

Training runs on a sixth of bart-base, with one layer a stack and a sixth of the vocabulary. That
keeps each part's share of a step, and allows many rounds.
"""

import sys
from itertools import islice
from typing import Any

import jax

from benchmarks.harness import parser, report
from benchmarks.timing.turns import Contender, in_turns
from factsum_jax.corpus.reader import read_rows
from factsum_jax.decoding.engine.engines import LayerEngine, LoopEngine
from factsum_jax.decoding.search import beam_search
from factsum_jax.kernels import compiler, device, matmul, reductions, startup
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.cpu import backends as cpu_backends
from factsum_jax.kernels.cpu import blocks as cpu_blocks
from factsum_jax.kernels.cpu.backends import CpuBackend, CpuDecodingBackend
from factsum_jax.kernels.cpu.machine import has_avx512

_MODEL = "facebook/bart-base"
_SIXTH = {"vocab": 50265 // 6, "encoder_layers": 1, "decoder_layers": 1}


def _without_option(word: str) -> list[tuple[Any, str, Any]]:
    kept = {name: value for name, value in compiler._CPU_OPTIONS.items() if word not in name}
    return [(compiler, "_CPU_OPTIONS", kept)]


def _plain_methods(cls: type, *names: str) -> list[tuple[Any, str, Any]]:
    return [(cls, name, getattr(Backend, name)) for name in names]


# Each optimisation has the workload that it serves, and the attributes to replace to take it out.
_OPTIMISATIONS: dict[str, tuple[str, list[tuple[Any, str, Any]]]] = {
    "blockwise attention": ("training", _plain_methods(CpuBackend, "attention", "position_bias")),
    "gradient norm by slices": ("training", _plain_methods(CpuBackend, "global_norm")),
    "a branch to skip an update": ("training", _plain_methods(CpuBackend, "update_if")),
    "a few heads at a time": ("long", [(cpu_blocks, "_MOST_SCORES", 2**30)]),
    "the weight gradient's layout": (
        "training",
        [(matmul, "_right_gradient_on_cpu", matmul._right_gradient)],
    ),
    "the kernel library for matmuls alone": ("training", _without_option("ynn")),
    "keeping freed memory": ("training", [(startup, "keep_freed_memory", lambda: None)]),
    "short examples share a block": ("short", [(cpu_blocks, "_groups", lambda _, alone: alone)]),
    "transposed weights": (
        "decoding_step",
        _plain_methods(CpuDecodingBackend, "prepare_weight", "matmul", "unembed"),
    ),
    "reductions by slices": (
        "decoding_step",
        [(reductions, "_slices", lambda x: [x]), (beam_search, "top_k", jax.lax.top_k)],
    ),
    "one head at a time": ("encoding", _plain_methods(CpuDecodingBackend, "attention")),
    "512-bit vectors": ("job", _without_option("vector_width")),
    "shrinking the batch": ("job", [(LayerEngine, "halves", LoopEngine.halves)]),
    "a second worker": ("long_job", [(device, "_MOST_WORKERS", 1)]),
}
if device.training_precision("auto", "cpu") == "bfloat16":  # Other CPUs train in f32.
    _OPTIMISATIONS |= {
        "unfused transposes": ("training", [(matmul, "_unfused_transpose", lambda x: x.mT)]),
    }
if not has_avx512():
    _OPTIMISATIONS["streaming through the KV cache"] = (
        "decoding_step",
        [(cpu_backends, "_STREAMED_BEAMS", ())],
    )


def take_out(optimisation: str) -> None:
    for owner, name, plain in _OPTIMISATIONS[optimisation][1]:
        getattr(owner, name)  # This fails if the name has changed.
        setattr(owner, name, plain)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--only", nargs="+", choices=_OPTIMISATIONS, default=list(_OPTIMISATIONS))
    flags.add_argument("--repeats", type=int, default=1, help="multiplies the number of rounds")
    given, result = flags.parse_args(), dict[str, Any]()
    rows = islice(read_rows(given.data / "cnndm" / "validation.jsonl.gz"), 24)
    documents = [row.fields["document"] for row in rows]
    job = {"workload": "generation", "flags": {"max_length": 30}}
    workloads: dict[str, tuple[int, dict[str, Any]]] = {  # Each has its rounds, and its options.
        "training": (21, {"workload": "training", "sizes": _SIXTH}),
        "short": (6, {"workload": "training", "sizes": _SIXTH, "longest": 100}),
        "long": (40, {"workload": "training", "sizes": _SIXTH, "shortest": 900}),
        "decoding_step": (30, {"workload": "decoding_step"}),
        "encoding": (40, {"workload": "encoding"}),
        "job": (4, job | {"documents": documents[:10]}),
        "long_job": (4, job | {"documents": documents}),
    }
    for workload, (rounds, options) in workloads.items():
        if names := [name for name in given.only if _OPTIMISATIONS[name][0] == workload]:
            each = {n: Contender({"model": _MODEL, "without": n} | options) for n in ("", *names)}
            timed = in_turns(each, rounds * given.repeats)
            result |= {name: {k: timed[name][k] for k in ("ratio", "error")} for name in names}
            print(f"{workload}: {timed}", file=sys.stderr)
    report(result, given.json)


if __name__ == "__main__":
    main()
