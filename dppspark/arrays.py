"""Array types, and the checks that a caller's arrays pass before compiled code sees them."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dppspark.errors import InputError

Array = NDArray[Any]


class Ragged(NamedTuple):
    """Lists of integers, end to end: list `i` is `values[offsets[i]:offsets[i + 1]]`."""

    offsets: Array
    values: Array

    @classmethod
    def empty(cls, count: int) -> Ragged:
        """Return `count` empty lists."""
        return cls(np.zeros(count + 1, np.int64), np.empty(0, np.int32))

    @classmethod
    def from_lengths(cls, lengths: ArrayLike, values: ArrayLike) -> Ragged:
        """Cut `values` into lists of the given lengths."""
        offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        return cls(offsets, plain(values, np.int32))

    def at(self, index: int) -> Array:
        """Return one list."""
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def owners(self) -> Array:
        """Return the number of the list that each value is in."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def locate(self, wanted: Ragged) -> Array:
        """Return where each of `wanted`'s values is in `values`, within its own list, or -1.

        These lists must ascend, and no value of either may be negative.
        """
        keys, sought = (lists.owners() << 32 | lists.values for lists in (self, wanted))
        places = np.searchsorted(keys, sought)
        return np.where(np.append(keys, -1)[places] == sought, places, -1)

    def where(self, keep: Array) -> Ragged:
        """Return the same lists with only the values that `keep` marks."""
        return Ragged(np.concatenate([[0], np.cumsum(keep)])[self.offsets], self.values[keep])


def take_ragged(offsets: Array, rows: Array) -> tuple[Array, Array]:
    """Return the offsets of some rows put end to end, and where their entries are now."""
    lengths = offsets[rows + 1] - offsets[rows]
    taken = np.concatenate([[0], np.cumsum(lengths)])
    return taken, np.arange(taken[-1]) + np.repeat(offsets[rows] - taken[:-1], lengths)


def plain(values: ArrayLike, dtype: type, name: str = "scores and features") -> Array:
    """Return a writable, C-ordered array, since Numba compiles again for any other layout."""
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise InputError(f"{name} must be real numbers, not {array.dtype}.")
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()


def numbers(values: ArrayLike, name: str, ndim: int, dtype: type = np.float64) -> Array:
    """Return `values` as a plain array with `ndim` axes."""
    try:
        array = np.asarray(values)
        if array.dtype.kind != "c":
            array = array.astype(dtype, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers in rows of equal length: {error}") from None
    if array.ndim != ndim:
        raise InputError(f"{name} must be {ndim}-dimensional, but has shape {array.shape}.")
    return plain(array, dtype, name)


def finite(array: Array, name: str) -> Array:
    """Return `array`, or name its first row that holds a NaN or an infinity."""
    good = np.isfinite(array)
    if not good.all():
        where = np.argwhere(~good)[0]
        raise InputError(
            f"{name}: row {where[0]} holds {array[tuple(where)]}, which is not finite."
        )
    return array


def whole(value: object, name: str, least: int = 0) -> int:
    """Return `value` as an int of at least `least`."""
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    if (number := int(value)) < least:
        raise InputError(f"{name} must be at least {least}, not {number}.")
    return number


def positions(items: ArrayLike, count: int, name: str) -> Array:
    """Return `items` as positions among `count` items."""
    array = np.asarray(sorted(items) if isinstance(items, set | frozenset) else items)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a list of item positions, not {items!r}.")
    outside = array[(array < 0) | (array >= count)]
    if outside.size:
        raise InputError(f"{name}: position {outside[0]} is outside 0 to {count - 1}.")
    return array.astype(np.int64)


def simplex(weights: ArrayLike | None, count: int) -> Array:
    """Return one weight for each of `count` components, scaled to sum to 1. None means equal."""
    listed = [1.0] * count if weights is None else numbers(weights, "weights", 1).tolist()
    if len(listed) != count:
        raise InputError(f"weights: found {len(listed)} for {count} components. Give one for each.")
    if not (0 < (total := sum(listed)) < np.inf and min(listed) >= 0):
        raise InputError(f"weights must be finite, not negative and not all 0, but are {listed}.")
    return np.array([weight / total for weight in listed])
