"""The span of a choice of eigenfeatures, and the projection DPP on it (compiled).

A choice is a row of indices into `vectors`, padded with -1. One rule makes it a span of k
directions, for sampling, greedy and tuning alike: take the chosen eigenfeatures in order, skip any
that adds no direction, and make up the number from the `reserve`, in order, in the same way.
`gram` holds the inner products of the vectors; with `NO_GRAM` they are computed as needed.
"""

import numpy as np

from dppspark.arrays import Array
from dppspark.compiled import compiled, leaf
from dppspark.dpp.caps import Caps, fits, occupy, occupy_all
from dppspark.dpp.kernel import dot
from dppspark.dpp.randomness import SPAN, categorical
from dppspark.dpp.simd import LANES, copy_scaled, load, new_rows, store
from dppspark.dpp.spectral.householder import gather
from dppspark.hashing import child_key

# An eigenfeature adds no direction if this little of its squared length is new.
DEPENDENT = 1e-8
# Below this, what is left of an item's weight in a projection is rounding noise.
_SPENT = 1e-13

NO_GRAM, NO_RESERVE = np.empty((0, 0)), np.empty(0, np.int64)


@leaf
def _overlap(vectors: Array, gram: Array, a: int, b: int) -> float:
    return gram[a, b] if len(gram) else dot(vectors, a, vectors, b, vectors.shape[1])


@leaf
def _settle(
    vectors: Array, gram: Array, choice: Array, reserve: Array, kept: Array, lower: Array
) -> int:
    """Apply the rule. Write the eigenfeatures kept and their Cholesky factor; return how many."""
    size = 0
    for turn in range(len(choice) + len(reserve)):
        vector = choice[turn] if turn < len(choice) else reserve[turn - len(choice)]
        if size == len(kept):
            break
        if vector < 0:
            continue
        left = square = _overlap(vectors, gram, vector, vector)
        for j in range(size):
            entry = _overlap(vectors, gram, vector, kept[j]) - dot(lower, size, lower, j, j)
            lower[size, j] = entry / lower[j, j]
            left -= lower[size, j] ** 2
        if left > DEPENDENT * square:
            kept[size], lower[size, size] = vector, np.sqrt(left)
            size += 1
    return size


@leaf
def _orthonormalise(vectors: Array, kept: Array, lower: Array, size: int, basis: Array) -> None:
    """Write `inv(lower) @ vectors[kept]` into the first `size` padded rows of `basis`."""
    for row in range(size):
        source, own, scale = vectors[kept[row]], basis[row], 1 / lower[row, row]
        copy_scaled(scale, source, own)
        for j in range(row):
            overlap = lower[row, j] * scale
            if abs(overlap) > 1e-12:  # one component's eigenvectors are orthogonal already
                for start in range(0, len(source), LANES):
                    store(own, start, load(own, start) - overlap * load(basis[j], start))


@leaf
def _turn_away(basis: Array, item: int, column: Array, weights: Array) -> None:
    """Condition the projection on `item`: leave one row fewer, to span what is 0 there.

    A Householder reflection gathers the item's column into the last row, which is then dropped.
    """
    for row in range(len(column)):
        column[row] = basis[row, item]
    gather(basis, column, len(weights))
    dropped = basis[len(column) - 1]
    for other in range(len(weights)):
        left = weights[other] - dropped[other] ** 2
        weights[other] = left if left > _SPENT else 0.0


@leaf
def _sample_projection(
    basis: Array, size: int, caps: Caps, state: Array, column: Array, weights: Array, picked: Array
) -> None:
    """Draw items one by one, each in proportion to its squared length outside those drawn."""
    for item in range(len(weights)):
        weights[item] = 0.0
    for row in range(size):
        for item in range(len(weights)):
            weights[item] += basis[row, item] ** 2
    count = 0
    while count < size:
        item = categorical(weights, state)
        if item < 0:
            break
        if weights[item] > _SPENT and fits(caps, item):
            occupy(caps, item, 1)
            _turn_away(basis, item, column[: size - count], weights)
            picked[count], count = item, count + 1
        weights[item] = 0.0
    occupy_all(caps, picked, -1)


@compiled
def sample_spans(
    vectors: Array,
    gram: Array,
    choices: Array,
    reserve: Array,
    offsets: Array,
    groups: Array,
    room: Array,
    keys: Array,
) -> tuple[Array, Array]:
    """Draw items from each choice's span. Return them, padded with -1, and each span's dimension.

    The caps come as plain arrays, which Python passes faster.
    """
    k, count, caps = choices.shape[1], vectors.shape[1], Caps(offsets, groups, room)
    picked, state = np.full(choices.shape, -1, np.int64), np.empty(1, np.uint64)
    kept, lower, sizes = np.empty(k, np.int64), np.empty((k, k)), np.empty(len(keys), np.int64)
    basis, column, weights = new_rows(k, count), np.empty(k), np.empty(count)
    for draw in range(len(choices)):
        sizes[draw] = size = _settle(vectors, gram, choices[draw], reserve, kept, lower)
        _orthonormalise(vectors, kept, lower, size, basis)
        state[0] = child_key(keys[draw], SPAN)
        _sample_projection(basis, size, caps, state, column, weights, picked[draw])
    return picked, sizes


@compiled
def span_basis(vectors: Array, gram: Array, choice: Array, reserve: Array) -> Array:
    """Return orthonormal rows that span a choice: k of them, or as many as there are."""
    k = len(choice)
    kept, lower, basis = np.empty(k, np.int64), np.empty((k, k)), new_rows(k, vectors.shape[1])
    size = _settle(vectors, gram, choice, reserve, kept, lower)
    _orthonormalise(vectors, kept, lower, size, basis)
    return basis[:size, : vectors.shape[1]]


@compiled
def add_inverses(gram: Array, choices: Array, masses: Array, reserve: Array, total: Array) -> int:
    """Add `mass * inv(G_JJ)` at `total[J, J]` for each choice's J. Return the least dimension.

    The projection on the span is `V_J' inv(G_JJ) V_J`, so `diag(V' total V)` are the marginals.
    """
    k = least = choices.shape[1]
    kept, lower, inverse = np.empty(k, np.int64), np.empty((k, k)), np.zeros((k, k))
    for draw in range(len(choices)):
        size = _settle(gram, gram, choices[draw], reserve, kept, lower)
        least = min(least, size)
        for i in range(size):  # inverse[j, i] = inv(lower)[i, j]
            scale = inverse[i, i] = 1 / lower[i, i]
            for j in range(i):
                inverse[j, i] = -scale * dot(lower, i, inverse, j, i)
        for i in range(size):
            for j in range(i + 1):
                entry = masses[draw] * dot(inverse, i, inverse, j, size)
                total[kept[i], kept[j]] += entry
                if j < i:
                    total[kept[j], kept[i]] += entry
    return least


@compiled
def log_chances(columns: Array, gram: Array, choices: Array, reserve: Array) -> Array:
    """Return, for each choice, the log chance of the k items whose `vectors` columns are given.

    It is `det(V[J, S])^2 / det(G_JJ)`.
    """
    k = choices.shape[1]
    kept, lower, square = np.empty(k, np.int64), np.empty((k, k)), new_rows(k, k)
    chances = np.full(len(choices), -np.inf)
    for draw in range(len(choices)):
        if _settle(columns, gram, choices[draw], reserve, kept, lower) == k:
            _orthonormalise(columns, kept, lower, k, square)
            chances[draw] = 2 * np.linalg.slogdet(square[:, :k])[1]
    return chances
