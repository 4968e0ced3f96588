"""What XLA's compiler says of real steps for an H100, beside `factsum plan`'s quick formula.

It needs the `cuda` extra, and no GPU. The times are lower bounds, and not measurements.
"""

import sys
from typing import Any

import factsum_jax
from benchmarks.harness import parser, report

_FLAN = {"model": "google/flan-t5-base"}
_DROPOUT = {"regularization.attention_dropout": 0.1}


def _long_rows(length: int) -> dict[str, Any]:
    """Keeps a step's rows at 8, so that linear memory doubles with their length."""
    sizes = {"tokens": 8 * length, "source_row": length, "target_row": length // 8}
    return _FLAN | {"batch": sizes}


# A preset, its changes, and the count of GPUs.
_CASES: dict[str, tuple[str | None, dict[str, Any], int]] = {
    "xsum": ("xsum", {}, 1),
    "faithful": ("faithful", {"model": "facebook/bart-large", "batch.tokens": 32_768}, 1),
    "xsum, plain attention": ("xsum", {"attention": "plain"}, 1),
    "xsum, 4 microbatches": ("xsum", {"batch.microbatch_tokens": 8192}, 1),
    "xsum, 8 GPUs": ("xsum", {}, 8),
    "cnndm, rematerialised": ("cnndm", {"mesh.rematerialise": True}, 1),
    "bart-base": ("paper", {}, 1),
    "bart-base, f32": ("paper", {"precision": "float32"}, 1),
    "bart-base, scanned": ("paper", {"mesh.scan_layers": True, "batch.tokens": 32768}, 1),
    "t5-small, tensor": ("paper", {"model": "google-t5/t5-small", "mesh.tensor": 2}, 4),
    "flan-t5-base, fsdp": ("paper", _FLAN | {"mesh.fsdp": 4}, 4),
    "pretrain_large, mixed": ("pretrain_large", {"mesh.fsdp": 2, "mesh.tensor": 2}, 8),
    "pretrain_3b": ("pretrain_3b", {}, 16),
    **{
        f"flan-t5-base, rows of {length}{name}": (None, _long_rows(length) | changes, 1)
        for name, changes in {"": _DROPOUT, ", no attention dropout": {}}.items()
        for length in (1024, 2048, 4096)
    },
}


def costs(preset: str | None, changes: dict[str, Any], count: int) -> dict[str, float]:
    planned = factsum_jax.plan(preset, overrides=changes, count=count, compile=True)
    compiled = planned["compiled"]
    return {
        "compiler_gib": compiled["memory_per_device"] / 2**30,
        "temporaries_gib": compiled["temporaries"] / 2**30,
        "formula_over_compiler": planned["memory_per_device"] / compiled["memory_per_device"],
        "gb_moved": compiled["bytes_moved"] / 1e9,
        "least_ms": 1e3 * compiled["least_seconds_per_step"],
    }


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--cases", nargs="+", choices=_CASES, default=list(_CASES))
    given, result = flags.parse_args(), {}
    for name in given.cases:
        result[name] = costs(*_CASES[name])
        print(f"{name}: {result[name]}", file=sys.stderr)
    report(result, given.json)


if __name__ == "__main__":
    main()
