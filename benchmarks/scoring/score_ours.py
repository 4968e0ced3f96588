"""Runs our side of `benchmarks.score`, which is the function behind `factsum score`."""

import os
from typing import Any

import factsum_jax
from benchmarks.harness import serve


def measure(path: str, one_core: bool = False, **options: Any) -> dict[str, Any]:
    if one_core:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    result = factsum_jax.score_file(path, **options)
    return {"rows": result["n"], "counts": result["paper"]["counts"]}


if __name__ == "__main__":
    serve(measure)
