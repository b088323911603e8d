"""Pandas columns of any usual type, as one matrix of numbers."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import pandas as pd
from pandas.api import types

from dppspark.errors import InputError

MAX_COLUMNS = 2000
# Sums and squares of numbers past this size overflow.
_LARGEST = 1e100


@dataclass(frozen=True)
class Schema:
    """The name of each input column, and whether it holds categories."""

    names: list[str]
    text: list[bool]

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise InputError(
                f"Found {len(self.names):,} input columns; the limit is {MAX_COLUMNS:,}. "
                "Keep the useful ones, or reduce them with PCA."
            )

    @classmethod
    def numbered(cls, columns: int, prefix: str = "X") -> Schema:
        """Return the schema of a matrix or a vector column."""
        return cls([f"{prefix}[{column}]" for column in range(columns)], [False] * columns)

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Schema:
        """Return the schema of a frame. Text and `category` columns hold categories."""
        return cls(list(map(str, frame.columns)), [_is_text(column) for _, column in frame.items()])

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """Return (rows, columns) numbers: NaN for null, a code for text, seconds for a time."""
        matrix = np.empty(frame.shape)
        for place, (_, column) in enumerate(frame.items()):
            convert = _codes if self.text[place] else _numbers
            matrix[:, place] = convert(column, self.names[place])
        return matrix


def check_finite(values: np.ndarray, names: list[str]) -> None:
    """Raise an `InputError` naming the first column of `values` that is infinite, or nearly."""
    if (huge := np.abs(values) > _LARGEST).any():
        row, column = np.argwhere(huge)[0]
        raise InputError(
            f"Column {names[column]!r} holds {values[row, column]}, which is infinite or above "
            f"{_LARGEST:g} in size. Replace such values with null, or drop their rows."
        )


def _is_text(column: pd.Series) -> bool:
    return types.infer_dtype(column, skipna=True) in ("string", "categorical")


def _codes(column: pd.Series, name: str) -> np.ndarray:
    """Hash each value's text to 48 bits, which a float holds exactly."""
    if not _is_text(column) and column.notna().any():
        raise InputError(f"Column {name!r} held categories in training, but is now {column.dtype}.")
    places, values = pd.factorize(column)
    digests = (blake2b(str(value).encode(errors="replace"), digest_size=6) for value in values)
    return np.array([*(int.from_bytes(digest.digest()) for digest in digests), np.nan])[places]


def _numbers(column: pd.Series, name: str) -> np.ndarray:
    kind = types.infer_dtype(column, skipna=True)
    if kind in ("datetime64", "datetime", "date"):
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    try:
        if kind != "complex":
            return column.to_numpy(float, na_value=np.nan)
    except TypeError, ValueError:
        pass
    raise InputError(
        f"Column {name!r} holds {kind} values where numbers were expected. "
        "Make it all numbers or, in training too, all text."
    )
