"""Copies files from a bucket to the local disk in the background, and reads the copies.

A shuffled batch takes one request for each record, and a Python process manages only a few thousand
requests a second. Whole files come at the speed of the network.
"""

import shutil
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.console.progress import log
from factsum_jax.storage.paths import read_ranges

_PIECE = 4 * 2**20  # Bytes in one request.
_PIECES_AT_ONCE = 16


class Mirror:
    """Keeps the copies in one unlinked temporary file, so a killed job leaves nothing."""

    def __init__(self, sizes: Mapping[Path, int]) -> None:
        self._file: IO[bytes] | None = None
        self._starts: dict[Path, int] = {}  # The offset of each fully copied file.
        self._lock, self._closing = threading.Lock(), threading.Event()
        self.settled = threading.Event()  # Set when no more will be copied.
        threading.Thread(target=self._keep_copies, args=(sizes,), daemon=True).start()

    def read_ranges(self, ranges: Sequence[tuple[Path, int, int]]) -> list[bytes]:
        """Reads each `(path, offset, size)`, from the bucket if its file is not copied yet."""
        with self._lock:
            local = [self._read(*wanted) for wanted in ranges]
        missing = [wanted for wanted, data in zip(ranges, local, strict=True) if data is None]
        fetched = iter(read_ranges(missing))
        return [next(fetched) if data is None else data for data in local]

    def close(self) -> None:
        """Tells the thread to delete the copies. It does not wait, since a request may stall."""
        self._closing.set()

    def _read(self, path: Path, offset: int, size: int) -> bytes | None:
        if self._file is None or (start := self._starts.get(path)) is None:
            return None
        self._file.seek(start + offset)
        return self._file.read(size)

    def _keep_copies(self, sizes: Mapping[Path, int]) -> None:
        with ExitStack() as files:
            try:
                self._copy_all(sizes, files)
            except (ImportError, InputError, OSError) as error:
                log.warning(
                    f"{len(sizes) - len(self._starts):,} of {len(sizes):,} shards have no local "
                    f"copy ({first_line(error)}). Their records are read one by one."
                )
            self.settled.set()
            self._closing.wait()
            with self._lock:
                self._starts.clear()

    def _copy_all(self, sizes: Mapping[Path, int], files: ExitStack) -> None:
        import platformdirs  # A bare accelerator image lacks it.

        folder = platformdirs.user_cache_path("factsum", ensure_exists=True)
        log.info(f"Copying {sum(sizes.values()) / 1e9:,.1f} GB of shards to {folder} for this job.")
        # Other processes on this machine may be copying too, so free space is checked each time.
        spare, end = shutil.disk_usage(folder).free // 2, 0
        file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        self._file = files.enter_context(file)
        for path, size in sizes.items():
            if shutil.disk_usage(folder).free - size < spare:
                raise OSError(f"it would take over half of the free space in {folder}")
            if not self._copy(file, path, size, end):
                return
            self._starts[path], end = end, end + size

    def _copy(self, file: IO[bytes], path: Path, size: int, start: int) -> bool:
        """Copies one file, unless the mirror is closed first."""
        pieces = [(path, offset, min(_PIECE, size - offset)) for offset in range(0, size, _PIECE)]
        for first in range(0, len(pieces), _PIECES_AT_ONCE):
            if self._closing.is_set():
                return False
            asked = pieces[first : first + _PIECES_AT_ONCE]
            for (_, offset, wanted), data in zip(asked, read_ranges(asked), strict=True):
                with self._lock:
                    file.seek(start + offset)
                    if file.write(data) != wanted:
                        raise OSError(f"only a part of {path.name} could be copied")
        return True
