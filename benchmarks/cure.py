"""Whether `faithful` cures a model that invents already: flan-t5-small, fine-tuned further.

On `xsum` it is compared with the model as published. On `mts_dialog`, with figures among the types,
it is compared with plain fine-tuning, since the published model does not write clinical notes.
"""

from pathlib import Path
from typing import Any

import factsum_jax
from benchmarks.faithful import first_rows
from benchmarks.harness import parser, report
from benchmarks.outputs import compared, terms

_MODEL, _CUT = "google/flan-t5-small", 384
_TRAINING = {"model": _MODEL, "steps": 80, "batch.tokens": 2048, "optimizer.learning_rate": 3e-4}
_TRAINING |= {"data.max_source_length": _CUT, "evaluation.every": 80}
_SEARCH: dict[str, Any] = {"beams": 4, "length_penalty": 1.0, "no_repeat_ngram": 3}
_SEARCH |= {"max_source_length": _CUT}
# Each corpus has its own settings, and the limits of a summary's length.
_CORPORA: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "xsum": ({"data.recipe": "xsum"}, {"min_length": 10, "max_length": 60}),
    "mts_dialog": (
        {"data.types": "names,dates,numbers"},
        {"min_length": 0, "max_length": 100},
    ),
}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--corpus", choices=list(_CORPORA), default="xsum")
    flags.add_argument("--split", default="validation")
    flags.add_argument("--rows", type=int, default=100)
    flags.add_argument("--judged", type=int, default=100, help="rows for the entailment model")
    flags.add_argument("--workdir", type=Path, default=Path("runs/cure"))
    given, systems = flags.parse_args(), {}
    corpus, folder = given.data / given.corpus, given.workdir / given.corpus
    own, limits = _CORPORA[given.corpus]
    split, settings, data = given.split, _TRAINING | own, folder / "data"
    articles = first_rows(corpus / f"{split}.jsonl.gz", given.rows, folder / f"{split}.jsonl")
    factsum_jax.prepare(corpus / "train.jsonl.gz", out=data, config="faithful", overrides=settings)

    def trained(name: str, config: Any) -> Path:
        factsum_jax.train(config, data=data, workdir=folder / name, overrides=settings)
        return folder / name

    before = _MODEL if given.corpus == "xsum" else trained("plain", {"filter": False, "alpha": 0})
    for name, model in ("before", before), ("faithful", trained("faithful", "faithful")):
        if not (out := folder / f"{name}-{split}.jsonl").exists():
            factsum_jax.generate(articles, model=str(model), out=out, **_SEARCH, **limits)
        systems[name] = [terms(out, given.judged)]
    report(compared(systems, "before"), given.json)


if __name__ == "__main__":
    main()
