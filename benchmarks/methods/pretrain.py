"""Compares fine-tuning on XSum after pre-training on gap sentences, and from scratch.

The gap sentences come from the training articles of XSum and CNN/DailyMail.
"""

import tempfile
from pathlib import Path

import factsum_jax
from benchmarks.harness import parser, report
from factsum_jax.runs.log_lines import read_log
from factsum_jax.settings.presets import PAPER

_SHARED = PAPER | {
    "model": "scratch-small",
    "data.max_source_length": 256,
    "data.max_summary_length": 64,
    "batch.source_row": 256,
    "optimizer.learning_rate": 1e-3,
    "optimizer.head_rate_factor": 1,
    "evaluation.examples": 1000,
    "evaluation.best": "validation_loss",
}
_GAPS = {"data.gap_sentences": 0.3, "data.filter_within_cut": True, "evaluation.examples": 100}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--pretraining-steps", type=int, default=600)
    flags.add_argument("--steps", type=int, default=400)
    given = flags.parse_args()
    texts = [given.data / corpus / "train.jsonl.gz" for corpus in ("xsum", "cnndm")]
    held_out = given.data / "xsum" / "validation.jsonl.gz"
    with tempfile.TemporaryDirectory() as scratch:
        gaps, pairs, first, model = (Path(scratch, n) for n in ("gaps", "pairs", "first", "model"))
        config = _SHARED | _GAPS | {"steps": given.pretraining_steps}
        made = factsum_jax.prepare(texts, out=gaps, config=config)["splits"]["train"]
        factsum_jax.train(config, data=gaps, workdir=first)
        factsum_jax.export(first, out=model)

        config = _SHARED | {"steps": given.steps, "data.recipe": "xsum"}
        factsum_jax.prepare(texts[0], validation=held_out, out=pairs, config=config)
        result = {"pretraining_pairs": made["pairs"], "kept": made["pairs_kept"]}
        for name, start in {"from_scratch": {}, "pretrained": {"model": model}}.items():
            factsum_jax.train(config | start, data=pairs, workdir=Path(scratch, name))
            lines = read_log(Path(scratch, name), given.steps)
            result[name] = {
                x["step"]: x["validation_loss"] for x in lines if "validation_loss" in x
            }
    report(result, given.json)


if __name__ == "__main__":
    main()
