"""Runs parts of the benchmark on this machine's accelerator, and prints results as they come.

It needs no network, but a bundle from `python -m benchmarks.accelerator.bundle`. With no
accelerator, --small rehearses a GPU's path on the CPU.
"""

import signal
import sys
import time
from argparse import ArgumentParser
from pathlib import Path

from benchmarks.accelerator.bench import ARTICLES, BUNDLE, FULL, SMALL, Bench, PartFailed
from benchmarks.accelerator.parts import PARTS
from benchmarks.harness import ROOT, report


def main() -> int:
    flags = ArgumentParser(prog="python -m benchmarks.accelerator", description=__doc__)
    add, work = flags.add_argument, ROOT / "runs" / "accelerator"
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default, all")
    add("--bundle", type=Path, default=BUNDLE, help="the bundle's folder")
    add("--work", type=Path, default=work, help="keeps weights, compiled programs and logs")
    add("--profile", type=Path, metavar="DIR", help="write each part's trace into this folder")
    add("--small", action="store_true", help="tiny models and a few steps")
    add("--minutes", type=float, help="stop what is not over by then, and count it as failed")
    add("--peak", type=float, help="the device's TFLOP/s in bf16, if `plan` does not know it")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting to train with")
    add("--json", action="store_true", help="print one JSON object at the end")
    given, start = flags.parse_args(), time.time()
    if unknown := [name for name in given.parts if name not in PARTS]:
        flags.error(f"There is no part {unknown[0]!r}. Choose among: {', '.join(PARTS)}.")
    if not (given.bundle / ARTICLES).is_file():
        flags.error(
            f"{given.bundle} is not a whole bundle. Where there is a network, make one with "
            "`python -m benchmarks.accelerator.bundle`, and name it with --bundle."
        )
    bench = Bench(
        given.bundle.resolve(),
        given.work.resolve(),
        SMALL if given.small else FULL,
        profiles=given.profile and given.profile.resolve(),
        deadline=None if given.minutes is None else start + 60 * given.minutes,
        screen=sys.stderr if given.json else sys.stdout,
        settings=dict(pair.partition("=")[::2] for pair in given.set),
    )
    for kind in signal.SIGTERM, signal.SIGHUP:  # A process that outlived us would hold the device.
        signal.signal(kind, lambda number, _: sys.exit(128 + number))
    with bench.part("device"):
        bench.set_up(given.peak)
        if bench.is_rehearsal and not given.small:
            raise PartFailed("JAX finds no accelerator. To rehearse on the CPU, add --small.")
    for name in () if bench.failed else dict.fromkeys(given.parts or PARTS):
        with bench.part(name):
            PARTS[name](bench)
    if given.json:
        report(bench.measurements | {"failed": bench.failed, "seconds": time.time() - start}, True)
    elif bench.failed:
        print(f"Failed: {', '.join(bench.failed)}.")
    return bool(bench.failed)


if __name__ == "__main__":
    sys.exit(main())
