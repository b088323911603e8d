"""Learned scales: a monotone, piecewise linear map of each column, fitted to the labels.

The slope of each piece, its stretch, maximises a Gaussian process likelihood. The exact likelihood
costs rows^3, so each step of Adam (Kingma and Ba 2015) reads a few small groups of rows instead.
Groups of random rows capture the broad shape of the labels, and groups of neighbours the fine
detail. Irrelevant columns and long tails shrink.
"""

from dataclasses import dataclass

import numpy as np

from dppspark.mondrian.inputs.likelihood import GROUP_ROWS, group_loss, in_groups
from dppspark.mondrian.trees.packets import curve_order

_LEVELS = np.r_[0, 0.005, 0.02, np.arange(1, 16) / 16, 0.98, 0.995, 1]
# Each round finds neighbours under the warp so far, then takes some steps.
_ROUNDS, _ROUND_STEPS = 4, 20
# A step's batch has enough groups to read each row this often in all, within these bounds.
_EPOCHS, _BATCH_GROUPS = 3, (4, 24)
# Adam's first step size, and the memory of its means of the gradient and of its square.
_FIRST_RATE, _MOMENTUM, _SQUARE_MOMENTUM = 0.2, 0.7, 0.95
# Prior standard deviations of the logarithms of a column's stretch, and of a piece's within it.
_COLUMN_SPREAD, _PIECE_SPREAD = 2.0, 1.0
# A finite number of trees blurs the kernel, which acts as noise however clean the labels are.
_LOG_NOISE_RANGE = (-3.0, 5.0)
# With few cuts, it is best to place them in proportion to a power of the stretch below 1.
_STRETCH_POWER = 0.65
_CLIPPED_SHARE = 0.02


@dataclass(frozen=True)
class Warp:
    """For each column, knots and the coordinates they map to. It is flat past the last knots."""

    knots: list[list[float]]
    heights: list[list[float]]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Map `points` (rows, dimensions)."""
        return np.array(list(map(np.interp, points.T, self.knots, self.heights, strict=True))).T


def learn_warp(points: np.ndarray, labels: np.ndarray) -> Warp:
    """Return a warp whose columns have a mean width of 1. The rows must be in random order."""
    pieces = _Pieces(points)
    clipped = labels.clip(*np.quantile(labels, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE]))
    labels = clipped if np.ptp(clipped) else labels
    lengths = pieces.base
    if len(lengths) and np.ptp(labels):
        lengths = lengths * _learn_stretch(pieces, points, (labels - labels.mean()) / labels.std())
    return pieces.warp(lengths / (lengths.sum() or 1) * points.shape[1])


def _learn_stretch(pieces: _Pieces, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    loss, random = _Loss(pieces, points, labels), np.random.default_rng(0)
    adam = _Adam(pieces.guess, _ROUNDS * _ROUND_STEPS)
    for _ in range(_ROUNDS):
        batches = _batches(loss.coordinates(pieces.lengths(adam.parameters)), random)
        for groups in batches:
            adam.step(loss(adam.parameters, groups)[1])

    lengths = pieces.lengths(adam.parameters)
    stretch = lengths / pieces.base
    stretch /= np.average(stretch, weights=lengths)
    # A power below 1 would give cuts back to the columns that were found to be noise.
    harmful = loss.harmful_columns(adam.parameters, np.concatenate(batches[: _ROUND_STEPS // 4]))
    return stretch ** np.where(harmful[pieces.column], 1, _STRETCH_POWER)


def _batches(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return (steps, groups, rows) row numbers. Three groups in four are of neighbours."""
    size = np.clip(_EPOCHS * len(points) // (GROUP_ROWS * _ROUNDS * _ROUND_STEPS), *_BATCH_GROUPS)
    box = np.array([points.min(axis=0), points.max(axis=0)])
    near = random.permutation(in_groups(curve_order(points, box)))
    scattered = in_groups(random.permutation(len(points)))
    shares = (near, size - size // 4), (scattered, size // 4)
    return np.hstack([np.resize(kind, (_ROUND_STEPS, n, kind.shape[1])) for kind, n in shares])


class _Adam:
    """Stochastic gradient descent, whose step size falls to zero over `steps` steps."""

    def __init__(self, start: np.ndarray, steps: int) -> None:
        self.parameters, self.steps, self.taken = start.copy(), steps, 0
        self.mean, self.square = np.zeros((2, len(start)))

    def step(self, gradient: np.ndarray) -> None:
        rate = _FIRST_RATE * (1 - self.taken / self.steps)
        self.taken += 1
        self.mean += (gradient - self.mean) * (1 - _MOMENTUM) / (1 - _MOMENTUM**self.taken)
        weight = (1 - _SQUARE_MOMENTUM) / (1 - _SQUARE_MOMENTUM**self.taken)
        self.square += (gradient**2 - self.square) * weight
        # Adding 1, not the usual speck, keeps rounding noise from growing into whole steps.
        self.parameters -= rate * self.mean / (np.sqrt(self.square) + 1)
        self.parameters[-1] = np.clip(self.parameters[-1], *_LOG_NOISE_RANGE)


class _Pieces:
    """The pieces between each column's quantiles, with parameters that set their lengths.

    The parameters are logarithms: a stretch per column, a stretch per piece, then the noise. The
    first two are in units of their prior's spread.
    """

    def __init__(self, points: np.ndarray) -> None:
        quantiles = np.quantile(points, _LEVELS, axis=0, method="nearest").T
        self.knots = [np.unique(column).tolist() for column in quantiles]
        self.columns = len(self.knots)
        sizes = [len(knots) - 1 for knots in self.knots]
        self.column = np.repeat(np.arange(self.columns), sizes)
        self.ends = np.cumsum(sizes)
        self.base = np.concatenate(list(map(_shares, quantiles))) * 2 / self.columns
        self.guess = np.r_[np.zeros(self.columns + len(self.base)), -2.0]

    def lengths(self, parameters: np.ndarray) -> np.ndarray:
        by_column, by_piece = np.split(parameters[:-1], [self.columns])
        return self.base * np.exp(
            _COLUMN_SPREAD * by_column[self.column] + _PIECE_SPREAD * by_piece
        )

    def warp(self, lengths: np.ndarray) -> Warp:
        columns = np.split(lengths, self.ends[:-1])
        return Warp(self.knots, [[0.0, *np.cumsum(column).tolist()] for column in columns])

    def per_column(self, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(self.column, amounts, self.columns)


def _shares(quantiles: np.ndarray) -> np.ndarray:
    """Average each piece's share of the range and its share of the rows, which ignores outliers."""
    knots = np.unique(quantiles)
    ranks = np.array([_LEVELS[quantiles == knot].mean() for knot in knots])
    return (np.diff(knots) / np.ptp(knots) + np.diff(ranks) / np.ptp(ranks)) / 2


class _Loss:
    """Minus twice the log posterior of the parameters, estimated from some groups of rows."""

    def __init__(self, pieces: _Pieces, points: np.ndarray, labels: np.ndarray) -> None:
        # A coordinate is the total length of the pieces before it, with a share of its own piece.
        # Totals run on across the columns, which shifts them and changes no distance.
        places = pieces.warp(np.ones(len(pieces.base)))(points) + np.r_[0, pieces.ends[:-1]]
        self.piece = np.minimum(places.astype(np.int32, order="C"), len(pieces.base) - 1)
        self.share = np.ascontiguousarray(places - self.piece)
        self.pieces, self.labels = pieces, labels

    def __call__(self, parameters: np.ndarray, groups: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss and its gradient, as if all rows were like those of `groups`."""
        lengths, noise = self.pieces.lengths(parameters), np.exp(parameters[-1])
        value, by_length, by_noise = self._likelihood(lengths, noise, groups)
        by_log = by_length * lengths
        by_column = _COLUMN_SPREAD * self.pieces.per_column(by_log)
        gradient = np.concatenate([by_column, _PIECE_SPREAD * by_log, [by_noise * noise]])
        weight, stretch = len(self.labels) / groups.size, np.append(parameters[:-1], 0)
        return weight * value + stretch @ stretch, weight * gradient + 2 * stretch

    def coordinates(self, lengths: np.ndarray, rows: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        """Return the points of `rows` when the pieces have these `lengths`."""
        piece = self.piece[rows]
        return (np.cumsum(lengths) - lengths).take(piece) + self.share[rows] * lengths.take(piece)

    def harmful_columns(self, parameters: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Tell which short columns would raise the likelihood if they were dropped.

        The change on dropping each is estimated from the slopes here and at a tenth of the length.
        """
        lengths, noise = self.pieces.lengths(parameters), np.exp(parameters[-1])
        widths = self.pieces.per_column(lengths)
        short = widths < widths.max() / 10
        shrunk = np.where(short[self.pieces.column], lengths / 10, lengths)
        slopes = np.mean([self._likelihood(at, noise, groups)[1] for at in (lengths, shrunk)], 0)
        return short & (self.pieces.per_column(slopes * lengths) > 0)

    def _likelihood(
        self, lengths: np.ndarray, noise: float, groups: np.ndarray
    ) -> tuple[float, np.ndarray, float]:
        points = self.coordinates(lengths, groups)
        value, by_points, by_noise = group_loss(points, self.labels[groups], noise)
        piece = self.piece[groups].ravel()
        whole = np.bincount(piece, by_points.ravel(), len(lengths))
        partial = np.bincount(piece, (by_points * self.share[groups]).ravel(), len(lengths))
        return value, whole.sum() - np.cumsum(whole) + partial, by_noise
