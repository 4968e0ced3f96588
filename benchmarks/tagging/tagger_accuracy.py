"""Measures the tagger's F1 beside a bidirectional LSTM's, on the same inputs."""

from itertools import product

from benchmarks.harness import parser, report
from benchmarks.tagging.ner import CORPORA, SIZES, over_seeds
from factsum_jax.tagger.settings import PRESETS


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--langs", nargs="+", choices=CORPORA, default=list(CORPORA))
    flags.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    flags.add_argument("--cells", nargs="+", choices=PRESETS, default=["diagonal", "lstm"])
    flags.add_argument("--seeds", type=int, default=3)
    flags.add_argument("--split", default="test", help="use dev to work on the tagger")
    given = flags.parse_args()
    result = {
        f"{CORPORA[lang]}, {size}, {cell}": over_seeds(
            given.data, lang, SIZES[size], PRESETS[cell], given.seeds, given.split
        )
        for size, lang, cell in product(given.sizes, given.langs, given.cells)
    }
    report(result, given.json)


if __name__ == "__main__":
    main()
