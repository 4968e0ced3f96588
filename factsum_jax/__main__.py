"""Starts the `factsum` command, which is also `python -m factsum_jax`."""

import gc
import signal
import sys

from factsum_jax.console.garbage import collect_less_often


def main() -> int:
    """Imports the command line and runs it. During the import, Ctrl-C ends it in silence."""
    before = signal.signal(signal.SIGINT, signal.SIG_DFL)
    collect_less_often()
    from factsum_jax.cli import main as cli

    signal.signal(signal.SIGINT, before)
    status = cli.main()
    gc.freeze()  # This spares the exit a second of looking for garbage.
    return status


if __name__ == "__main__":
    sys.exit(main())
