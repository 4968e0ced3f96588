"""Training speed: real tokens a second on a corpus's lengths, ours over PyTorch's best.

Both sides run forward, backward, clipping and AdamW, with dropout and label smoothing, at the same
precision and the same tokens per update. Weights and token ids are random.
"""

import sys
from pathlib import Path
from typing import Any

from benchmarks.harness import in_process, parser, report
from factsum_jax.console.errors import InputError
from factsum_jax.corpus.examples import as_pair
from factsum_jax.corpus.reader import read_rows
from factsum_jax.corpus.recipe import Recipe
from factsum_jax.pretrained.model import architecture_of, find_model

_CHARACTERS_PER_TOKEN = 4.6
PEERS: dict[str, dict[str, Any]] = {
    "sdpa": {"attention": "sdpa"},
    "eager": {"attention": "eager"},
    "eager, default allocator": {"attention": "eager", "tune_allocator": False},
    "sdpa, torch.compile": {"attention": "sdpa", "compiled": True},
}


def corpus_lengths(folder: Path, model: str) -> tuple[list[list[int]], str]:
    """Source and target tokens of each training pair, and how they were counted."""
    pairs = [as_pair(row, Recipe()) for row in read_rows(folder / "train.jsonl.gz")]
    cut = architecture_of(model).usual_source
    try:
        tokenizer, how = find_model(model).tokenizer, "the model's tokenizer"
    except InputError:
        tokenizer, how = None, "estimated from characters: the tokenizer could not be fetched"

    def count(text: str, most: int) -> int:
        if tokenizer is None:
            return min(round(len(text) / _CHARACTERS_PER_TOKEN) + 2, most)
        return len(tokenizer.encode_source(text, most).ids)

    return [[count(pair.document, cut), count(pair.summary, 256)] for pair in pairs], how


def compare(
    peers: list[str], rounds: int, batch: dict[str, Any], precision: str = "auto", **shared: Any
) -> dict[str, Any]:
    """`batch` is for our config. Both sides get the `shared` model, lengths and steps."""

    def measure(name: str, module: str, **options: Any) -> dict[str, Any]:
        result = in_process(module, **shared, **options)
        print(f"{name}: {result}", file=sys.stderr)
        return result

    ours = measure("factsum", "train_ours", batch=batch, precision=precision)
    if "failed" in ours:
        return {"failed": "factsum's own step failed.", "factsum": ours}
    same = {key: ours[key] for key in ("precision", "platform", "source_tokens_per_update")}
    tried = {name: measure(name, "train_peer", **same, **PEERS[name]) for name in peers}
    if all("failed" in peer for peer in tried.values()):
        cure = "`make parity` makes an environment that has them: .venv-parity."
        return {"failed": f"No peer ran. {cure}", "factsum": ours, "peers": tried}
    best = max(tried, key=lambda name: _rate(tried[name]))
    # Other tenants slow a shared machine in spells, so the two take turns, and the fastest count.
    runs = {"factsum": [ours], best: [tried[best]]}
    for _ in range(rounds - 1):
        runs["factsum"].append(measure("factsum", "train_ours", batch=batch, precision=precision))
        runs[best].append(measure(best, "train_peer", **same, **PEERS[best]))
    ours, tried[best] = (max(of, key=_rate) for of in runs.values())
    ratio = _rate(ours) / _rate(tried[best])
    return {
        "ratio": ratio,
        "ratio_at_the_ceiling": ratio / ours["utilisation"],
        "best_peer": best,
        "rounds": {name: list(map(_rate, of)) for name, of in runs.items()},
        "factsum": ours,
        "peers": tried,
    }


def _rate(run: dict[str, Any]) -> float:
    return run.get("tokens_per_second", 0)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--model", default="facebook/bart-base", help="only its sizes are used")
    flags.add_argument("--corpus", choices=["xsum", "cnndm"], default="xsum")
    flags.add_argument("--steps", type=int, default=8, help="timed updates for each contender")
    flags.add_argument("--rounds", type=int, default=2, help="runs of ours and of the best peer")
    flags.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    flags.add_argument("--no-compile", action="store_true", help="skip torch.compile's long start")
    given = flags.parse_args()
    try:
        lengths, how = corpus_lengths(given.data / given.corpus, given.model)
    except InputError as error:
        flags.error(str(error))
    peers = [name for name in PEERS if not (given.no_compile and PEERS[name].get("compiled"))]
    shared = {"model": given.model, "lengths": lengths, "steps": given.steps}
    result = compare(peers, given.rounds, {}, given.precision, **shared)
    if "failed" in result:
        sys.exit(result["failed"])
    report(result | {"model": given.model, "corpus": given.corpus, "lengths": how}, given.json)


if __name__ == "__main__":
    main()
