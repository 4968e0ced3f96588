"""A `Source` is a user's file, which can be read as bytes or as lines, and more than once."""

import codecs
import gzip
import io
import shutil
import sys
import tempfile
import weakref
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from os import fspath
from pathlib import Path
from typing import IO, Any, cast

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.corpus.columns import USUAL, Role
from factsum_jax.storage.paths import AnyPath, as_path, is_remote

MAX_LINE = 50_000_000  # Characters.
TFDS = "tfds:"  # The prefix of a TFDS dataset's name, and its `suffix`.
REFERENCE_LISTS = ("references", "sentences")  # The choices of --reference-list.
SHARED_TEXTS = ("instructions", "source")  # The choices of --shared-text.
FOLDER = "folder"  # A folder's `suffix`.

ColumnNames = Mapping[str, str | Sequence[str]]
Fields = dict[str, Any]
Records = Iterator[tuple[int, Fields]]  # Each row's number in its file, and its fields.


@dataclass(frozen=True)
class Reading:
    """Holds the user's options for reading files."""

    columns: Mapping[Role, Sequence[str]] = field(default_factory=dict)
    encoding: str = "utf-8"
    sheet: str | None = None
    lists_sentences: bool = False  # Whether a reference that is a list holds its sentences.
    shared_text: str | None = None  # With None, the rows themselves decide.

    @classmethod
    def of(
        cls,
        columns: ColumnNames | None,
        encoding: str,
        sheet: str | None,
        reference_list: str = REFERENCE_LISTS[0],
        shared_text: str | None = None,
    ) -> "Reading":
        if shared_text not in (None, *SHARED_TEXTS):
            raise InputError(
                f"shared_text is {shared_text!r}. Make it {' or '.join(SHARED_TEXTS)}."
            )
        if reference_list not in REFERENCE_LISTS:
            raise InputError(
                f"reference_list is {reference_list!r}. Make it {' or '.join(REFERENCE_LISTS)}."
            )
        try:
            "".encode(encoding)
        except LookupError as error:
            raise InputError(
                f"There is no encoding {encoding!r}. Use a name such as cp1252 or utf-16."
            ) from error
        named: dict[Role, Sequence[str]] = {}
        for role, names in (columns or {}).items():
            if role not in USUAL:
                raise InputError(f"There is no column role {role!r}. Use: {', '.join(USUAL)}.")
            listed = [names] if isinstance(names, str) else names
            named[role] = list(dict.fromkeys(filter(None, listed)))  # "" says that there is none.
        lists_sentences = reference_list == "sentences"
        return cls(named, codecs.lookup(encoding).name, sheet, lists_sentences, shared_text)


@dataclass
class Notes:
    """Logs how a file was read. Each note is logged once, however many rows cause it."""

    name: str
    said: list[str] = field(default_factory=list)

    def say(self, line: str) -> None:
        if (line := f"{self.name}: {line}") not in self.said:
            self.said.append(line)
            log.warning(line)


class _Unzipped(gzip.GzipFile):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(mode="rb", fileobj=file)
        self.myfileobj = cast(Any, file)  # So that closing this closes `file`.


class Source:
    def __init__(self, path: AnyPath, reading: Reading | None = None) -> None:
        self.reading, self.path, self.name = reading or Reading(), as_path(path), fspath(path)
        self.plain_path = as_path(
            self.name[:-3] if self.name.lower().endswith(".gz") else self.name
        )
        self.suffix = self.plain_path.suffix.lower()
        # A pipe's `path` becomes that of a copy. Standard input may be a file that was redirected.
        self.origin = Path("/dev/stdin") if self.name == "-" else self.path
        if self.name == "-":
            self.name = "standard input"
            self._copy_pipe(sys.stdin.buffer)
        elif self.name.startswith(TFDS):
            self.suffix = TFDS
        elif not self.path.exists():
            raise InputError(f"{self} does not exist. Check the path.")
        elif not is_remote(self.path) and self.path.is_fifo():
            with self.path.open("rb") as pipe:
                self._copy_pipe(pipe)
        elif self.path.is_dir():
            self.suffix = FOLDER
        elif not self.path.is_file():
            raise InputError(f"{self} is a device, not a file. Name a file.")
        self.notes = Notes(self.name)
        self.shared: Counter[str] | None = None  # `SharedText.counts`, set at the first prompt.

    def __str__(self) -> str:
        return self.name

    def open(self) -> IO[bytes]:
        if self.suffix == FOLDER:
            raise InputError(f"{self} is a folder, not a file. Name a file.")
        file = self.path.open("rb")
        gzipped = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        return cast(IO[bytes], _Unzipped(file)) if gzipped else file

    def pieces(self, newline: str | None = None, size: int = MAX_LINE + 1) -> Iterator[str]:
        """Yields the text in pieces, cut at line ends and after `size` characters."""
        encoding, row = self.reading.encoding, 1
        codec = "utf-8-sig" if encoding == "utf-8" else encoding
        with io.TextIOWrapper(self.open(), codec, "surrogateescape", newline) as file:
            try:
                for piece in iter(partial(file.readline, size), ""):
                    # UTF-16 passes for UTF-8 in which every other character is NUL.
                    if not is_unicode(piece) or piece.count("\0") > len(piece) / 3:
                        raise UnicodeError
                    if len(piece) > MAX_LINE:
                        raise InputError(
                            f"{self}, row {row}: the line is over {MAX_LINE:,} characters. "
                            "Split the row."
                        )
                    yield piece
                    row += piece.endswith(("\n", "\r"))
            except UnicodeError as error:
                raise InputError(
                    f"{self}, row {row}: the text is not {encoding.upper()}. Name its encoding, "
                    "as in --encoding cp1252 or --encoding utf-16."
                ) from error

    def whole(self, cure: str) -> str:
        """Returns all the text, which has the same limit as a line."""
        text = io.StringIO()
        for piece in self.pieces(size=1 << 20):
            if text.tell() + text.write(piece) > MAX_LINE:
                raise InputError(f"{self} is over {MAX_LINE:,} characters. {cure}")
        return text.getvalue()

    def _copy_pipe(self, stream: IO[bytes]) -> None:
        """Copies a pipe, which can be read only once, to a temporary file."""
        folder = tempfile.mkdtemp(prefix="factsum-")  # Windows cannot reopen a temporary file.
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder, "copy")
        with self.path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)


def is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


@contextmanager
def reading_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Cannot read {source}: {error}. Check that it is whole and readable."
        ) from error


def no_working_copy(source: Source, error: OSError) -> InputError:
    return InputError(
        f"Cannot keep a working copy of {source}: {error.strerror}. "
        "Set TMPDIR to a folder with room for it."
    )


@contextmanager
def utf8_only(source: Source) -> Iterator[None]:
    """Rewords a decoding error for a file that is not data, since --encoding does not apply."""
    try:
        yield
    except InputError as error:
        if isinstance(error.__cause__, UnicodeError):
            raise InputError(f"{source} is not UTF-8. Save it as that.") from error
        raise
