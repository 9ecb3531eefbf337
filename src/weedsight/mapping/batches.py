"""Outlines are worked on a few megabytes at a time, so that memory does not grow with a field's weeds."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

BYTES_AT_ONCE = 8 << 20


def in_batches(tables: Iterable[pa.Table | pa.RecordBatch]) -> Iterator[pd.DataFrame]:
    """Join small tables, in their order, into frames of about `BYTES_AT_ONCE`."""
    import pyarrow as pa

    batch, size = [], 0
    for table in tables:
        batch.append(pa.table(table))
        if (size := size + table.nbytes) >= BYTES_AT_ONCE:
            yield pa.concat_tables(batch).to_pandas()
            batch, size = [], 0
    if batch:
        yield pa.concat_tables(batch).to_pandas()
