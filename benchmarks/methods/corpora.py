"""Measures the precision-source of each corpus's references, and how many the filter keeps."""

import tempfile
from pathlib import Path

import factsum_jax
from benchmarks.harness import parser, report

_SAMPLES = {"xsum": "train", "cnndm": "train", "newsroom": "sample"}
_SHOWN = ("precision_source", "pairs", "pairs_kept", "sentences", "sentences_kept", "skipped")


def main() -> None:
    arguments, found = parser(__doc__).parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        for corpus, split in _SAMPLES.items():
            for matcher in "paper", "strict":
                result = factsum_jax.filter_file(
                    arguments.data / corpus / f"{split}.jsonl.gz",
                    out=Path(folder) / "kept.jsonl",
                    config="paper" if matcher == "paper" else None,
                    overrides={"data.recipe": corpus},
                )
                found[f"{corpus}, {matcher}"] = {key: result[key] for key in _SHOWN}
    report(found, arguments.json)


if __name__ == "__main__":
    main()
