"""How often decoding compiles and waits, with an accelerator's engine and settings.

These are counts, which do not depend on the device or on the model's width. So a small random model
runs on this machine, on the lengths of CNN/DailyMail's articles and of its summaries.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any
from unittest.mock import patch

import jax

from benchmarks.harness import parser, report
from factsum_jax.corpus.reader import read_rows
from factsum_jax.decoding.engine.engines import TOKENS_A_CALL, Engine, engines_for
from factsum_jax.decoding.engine.scheduler import decode
from factsum_jax.decoding.engine.worker import Task
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.kernels import device
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.compiler import compiler_options
from factsum_jax.pretrained.model import find_model
from factsum_jax.pretrained.weights import initial_params

_CUT = 1024


def counts(engine: Engine, search: SearchSettings, sources: Sequence[Sequence[int]]) -> dict:
    """Decodes the sources in batches of 32. A token is one step of the whole batch."""
    seen, real_get, real_step = Counter[str](), jax.device_get, engine.step

    def on_event(event: str, *_: Any, **__: Any) -> None:
        seen["programs"] += event.endswith("backend_compile_duration")

    def device_get(arrays: Any) -> Any:
        seen["reads"] += 1
        return real_get(arrays)

    def step(*arguments: Any) -> Any:
        *_, steering = arguments
        seen["tokens"] += TOKENS_A_CALL if steering.allowed is None else 1
        return real_step(*arguments)

    compiler_options()  # On a CPU, the first call compiles to try them out.
    jax.monitoring.register_event_duration_secs_listener(on_event)
    try:
        with patch.object(jax, "device_get", device_get), patch.object(engine, "step", step):
            seen["articles"] = len(list(decode([engine], search, map(Task, sources), 32)))
    finally:
        jax.monitoring.unregister_event_duration_listener(on_event)
    return {**seen, "reads_per_token": seen["reads"] / seen["tokens"]}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--articles", type=int, default=300)
    given, model = flags.parse_args(), find_model("tiny")
    rows = islice(read_rows(given.data / "cnndm" / "train.jsonl.gz"), given.articles)
    sources = [model.tokenizer.encode_source(row.fields["document"], _CUT).ids for row in rows]
    search = SearchSettings(4, 56, 142, no_repeat_ngram=3, start=2, eos=2)
    params = initial_params(model.architecture, [], 0, model.architecture.vocab)
    with patch.object(device, "CPU_TUNING", device.ACCELERATOR_TUNING):
        engine, *_ = engines_for(model.architecture, params, Backend(), _CUT)
        report(counts(engine, search, sources), given.json)


if __name__ == "__main__":
    main()
