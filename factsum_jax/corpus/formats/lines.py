"""Reads plain text as one row, or with a row on each line, as fairseq's parallel files have."""

from collections.abc import Collection, Iterator, Mapping
from itertools import zip_longest

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.columns import Role
from factsum_jax.corpus.source import Records, Source
from factsum_jax.storage.paths import as_path

SUFFIXES: dict[str, Role] = {".source": "document", ".target": "reference", ".hypo": "hypothesis"}


def with_siblings(source: Source, roles: Collection[Role]) -> dict[Role, Source]:
    """Finds a file's partners, such as `test.source` and `test.target` with `test.hypo`."""
    files = {SUFFIXES[source.suffix]: source}
    for suffix, role in SUFFIXES.items():
        name = str(source.plain_path.with_suffix(suffix))
        paths = [path for path in (name, f"{name}.gz") if as_path(path).is_file()]
        is_wanted = role in roles and source.reading.columns.get(role) != []
        if paths and is_wanted and role not in files:
            files[role] = Source(paths[0], source.reading)
    return files


def read(files: Mapping[Role, Source]) -> Records:
    keys = ["summary" if role == "reference" else role for role in files]
    given = 0
    for number, lines in enumerate(zip_longest(*map(_lines, files.values())), 1):
        if None in lines and any(lines):
            raise _unequal(files.values())
        # A blank line is an empty text, but those after the last document are no rows.
        if any(lines) or "document" not in files:
            yield from ((blank, dict.fromkeys(keys, "")) for blank in range(given + 1, number))
            yield number, {key: line or "" for key, line in zip(keys, lines, strict=True)}
            given = number


def read_whole(source: Source, role: Role) -> Records:
    if text := source.whole("Split it into a folder of files.").strip():
        source.notes.say(
            f"the whole file is read as one {role}. For one on each line, name it .source."
        )
        yield 1, {role: text}


def _lines(source: Source) -> Iterator[str]:
    # A stray carriage return in an article must not shift the rows that follow it.
    has_line_feeds = next(source.pieces("\n"), "").endswith("\n")
    return (line.strip() for line in source.pieces("\n" if has_line_feeds else "\r"))


def _unequal(sources: Collection[Source]) -> InputError:
    counts = {source: sum(1 for _ in _lines(source)) for source in sources}
    sizes = ", ".join(f"{source} has {count:,}" for source, count in counts.items())
    return InputError(
        f"The files have unequal numbers of lines ({sizes}), so line "
        f"{min(counts.values()) + 1:,} has no partner. Give each one line for every document."
    )
