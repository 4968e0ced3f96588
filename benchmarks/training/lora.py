"""LoRA's training speed over PEFT's at its best, and over our own full fine-tuning's.

It is `benchmarks.train` with adapters on every attention and feed-forward layer of both sides.
"""

import sys

from benchmarks.harness import in_process, parser, report
from benchmarks.training.train import PEERS, compare, corpus_lengths


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--model", default="facebook/bart-base", help="only its sizes are used")
    flags.add_argument("--rank", type=int, default=16)
    flags.add_argument("--steps", type=int, default=6, help="timed updates for each contender")
    flags.add_argument("--rounds", type=int, default=2, help="runs of ours and of the best peer")
    flags.add_argument("--no-compile", action="store_true", help="skip torch.compile's long start")
    given = flags.parse_args()
    lengths, _ = corpus_lengths(given.data / "xsum", given.model)
    peers = [name for name in PEERS if not (given.no_compile and PEERS[name].get("compiled"))]
    shared = {"model": given.model, "lengths": lengths, "steps": given.steps}
    result = compare(peers, given.rounds, {}, rank=given.rank, **shared)
    runs = [in_process("train_ours", batch={}, **shared) for _ in range(given.rounds)]
    if failed := [run["failed"] for run in (result, *runs) if "failed" in run]:
        sys.exit(failed[0])
    lora, full = result["factsum"], max(runs, key=lambda run: run["tokens_per_second"])
    result |= {
        "over_full_fine_tuning": lora["tokens_per_second"] / full["tokens_per_second"],
        "share_of_a_full_checkpoint": lora["state_bytes"] / full["state_bytes"],
        "full_fine_tuning": full,
    }
    report(result, given.json)


if __name__ == "__main__":
    main()
