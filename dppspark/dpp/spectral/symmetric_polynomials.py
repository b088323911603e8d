"""Subsets of k values, with probability proportional to their product (compiled).

This is the law of a k-DPP's eigenvectors. The usual table of elementary symmetric polynomials
overflows, so each value becomes a coin with chance `value / (value + tilt)`, and the table holds
the chances of j heads. Given k heads, the law is the same for any tilt. We take one that makes k
heads likely, so every entry that matters is far from underflow, whatever the scale of the values.
"""

from typing import NamedTuple

import numpy as np

from dppspark.arrays import Array
from dppspark.compiled import compiled, leaf, step
from dppspark.dpp.randomness import uniform


class Coins(NamedTuple):
    heads: Array  # (n,) each coin's chance of heads
    tails: Array  # (n,) 1 - heads, without cancellation
    table: Array  # (n + 1, k + 1) the chance of j heads among the first i coins
    tilt: float


@leaf
def find_tilt(values: Array, k: int) -> float:
    """Bisect, in logs, for a tilt that expects about k heads."""
    least, most, count = np.inf, 0.0, 0
    for value in values:
        if value > 0:
            least, most, count = min(least, value), max(most, value), count + 1
    low, high = np.log(least) - 12.0, np.log(most) + 20.0
    tilt = 1.0
    for _ in range(50):
        middle = (low + high) / 2
        tilt, expected = max(np.exp(middle), 1e-307), 0.0
        for index in range(len(values)):
            expected += values[index] / (values[index] + tilt)
        if abs(expected - min(k, count)) < 0.5:
            break
        low, high = (middle, high) if expected > k else (low, middle)
    return tilt


@step
def coins_for(values: Array, k: int) -> Coins:
    """Tabulate the coins. At least k of the values, and at least one, must be positive."""
    count, tilt = len(values), find_tilt(values, k)
    heads, tails, table = np.empty(count), np.empty(count), np.empty((count + 1, k + 1))
    for j in range(k + 1):
        table[0, j] = j == 0
    for i in range(count):
        head, tail = values[i] / (values[i] + tilt), tilt / (values[i] + tilt)
        heads[i], tails[i] = head, tail
        table[i + 1, 0] = tail * table[i, 0]
        for j in range(k):
            table[i + 1, j + 1] = tail * table[i, j + 1] + head * table[i, j]
    return Coins(heads, tails, table, tilt)


@leaf
def last_head(coins: Coins, end: int, needed: int, state: Array) -> int:
    """Draw the last head among the first `end` coins, given that they show `needed` heads."""
    threshold, all_tails = uniform(state) * coins.table[end, needed], 1.0
    for coin in range(end - 1, 0, -1):
        all_tails *= coins.tails[coin]
        if all_tails * coins.table[coin, needed] <= threshold:
            return coin
    return 0


@compiled
def log_normaliser(values: Array, k: int) -> float:
    """Return `log e_k(values)`, the log of the sum of the products of all subsets of k."""
    coins = coins_for(values, k)
    total = np.log(coins.table[len(values), k]) + k * np.log(coins.tilt)
    for tail in coins.tails:
        total -= np.log(tail)
    return total
