"""Reads Parquet as Hugging Face's `datasets` writes it. pyarrow is imported on first use."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from l3.data.formats.arrays import named
from l3.errors import InvalidDataset

MAGIC = b"PAR1"
_ROWS_AT_ONCE = 64


def records_in(path: Path, name: str) -> Iterator[dict[str, Any]]:
    """Yield a file's rows, with classes by name. A single class column is renamed to `label`."""
    with _opened(path, name) as file:
        features = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = features.get("info", {}).get("features", {})
        classes = {
            k: v["names"] for k, v in features.items() if isinstance(v, dict) and "names" in v
        }
        lone = len(classes) == 1 and "label" not in file.schema_arrow.names
        for batch in file.iter_batches(_ROWS_AT_ONCE):
            for record in batch.to_pylist():
                for column, names in classes.items():
                    label = named(record.pop(column), names, name)
                    record["label" if lone else column] = label
                yield record


def is_a_table(path: Path, name: str) -> bool:
    """Whether a file is valid Parquet with no images in it."""
    with suppress(InvalidDataset):
        return name.lower().endswith(".parquet") and not _columns_of_bytes(path, name)
    return False


def examples_in(path: Path, name: str) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """Yield each row's image bytes and its other cells."""
    found = _columns_of_bytes(path, name)
    chosen = [column for column in found if column.lower() in ("image", "img")] or found
    if len(chosen) != 1:
        raise InvalidDataset(
            f"{name} has {len(chosen)} columns that could hold its images. It needs one named "
            "`image`, with the files' bytes in it."
        )
    for row, record in enumerate(records_in(path, name)):
        cell = record[chosen[0]]
        if not (content := cell["bytes"] if isinstance(cell, dict) else cell):
            raise InvalidDataset(
                f"{name}, row {row} has no image's bytes, at most its path. Write it with "
                "push_to_hub or embed_table_storage, which put the files in."
            )
        yield content, {column: value for column, value in record.items() if column not in found}


def _columns_of_bytes(path: Path, name: str) -> list[str]:
    import pyarrow as pa

    def holds_bytes(kind: pa.DataType) -> bool:
        if pa.types.is_struct(kind):
            return kind.get_field_index("bytes") >= 0
        return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)

    with _opened(path, name) as file:
        return [field.name for field in file.schema_arrow if holds_bytes(field.type)]


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Any]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InvalidDataset(f"{name} is damaged or cut short, as Parquet: {error}") from None
