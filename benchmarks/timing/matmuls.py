"""Times bare matmuls of bart-large's shapes, which bound generation: XLA's beside oneDNN's.

CTranslate2 calls oneDNN, but offers no bare matmul, so PyTorch calls it here. Its int8 matmul
reaches oneDNN only with VNNI. Each shape has more weights than fit the CPU's cache.
"""

import sys

from benchmarks.harness import in_process, parser, report


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--python", default=sys.executable, help="the one that runs our side")
    given = flags.parse_args()
    result = {
        f"{library}, {precision}": in_process(
            "bare_matmul", python, library=library, precision=precision
        )
        for precision in ("float32", "int8")
        for library, python in (("xla", given.python), ("onednn", sys.executable))
    }
    report(result, given.json)


if __name__ == "__main__":
    main()
