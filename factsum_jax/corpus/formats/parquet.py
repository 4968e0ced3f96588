"""Reads Parquet, a few rows at a time."""

import pyarrow
import pyarrow.parquet

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.corpus.source import Records, Source


def read(source: Source) -> Records:
    try:
        with source.open() as file:
            # Without a buffer size, a whole row group is read at once.
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            batches = table.iter_batches(256, use_threads=False)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    except (pyarrow.ArrowException, UnicodeError) as error:
        raise InputError(
            f"Cannot read {source} as Parquet: {first_line(error)} Check that it is whole."
        ) from error
