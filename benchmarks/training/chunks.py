"""How the time and memory of one long document grow, in a train step and in generation."""

from benchmarks.harness import in_process, parser, report


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--model", default="google/flan-t5-small")
    flags.add_argument("--chunk", type=int, default=512)
    flags.add_argument("--tokens", type=int, nargs="+", default=[1600, 5000, 16_000])
    given = flags.parse_args()
    shared = {"model": given.model, "chunk": given.chunk}
    result = {
        work: {n: in_process("chunks_ours", work=work, tokens=n, **shared) for n in given.tokens}
        for work in ("training", "generation")
    }
    report(result, given.json)


if __name__ == "__main__":
    main()
