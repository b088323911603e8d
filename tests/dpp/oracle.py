"""Slow, readable twins of the compiled code: enumeration and dense linear algebra."""

import json
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.stats import chisquare

LAWS = json.loads((Path(__file__).parent / "blend-laws.json").read_text())


def det(kernel, items):
    return max(np.linalg.det(kernel[np.ix_(items, items)]), 0.0) if len(items) else 1.0


def law(kernel, sizes, allowed=lambda items: True):
    """Return {set: chance} over the allowed sets of the given sizes."""
    sets = [s for k in sizes for s in combinations(range(len(kernel)), k) if allowed(s)]
    masses = np.array([det(kernel, s) for s in sets])
    return dict(zip(sets, masses / masses.sum(), strict=True))


def marginals(chances, count):
    return np.array([sum(p for s, p in chances.items() if i in s) for i in range(count)])


def greedy(kernel, k, given=(), window=None):
    picks = []
    for _ in range(k):
        context = [*given, *(picks[max(len(picks) - window + 1, 0) :] if window else picks)]
        rest = [i for i in range(len(kernel)) if i not in (*picks, *given)]
        picks.append(max(rest, key=lambda i: det(kernel, [*context, i])))
    return picks


def score_kernels(features, scores, diversity):
    """Return the kernel of each column of scores, scaled to unit trace."""
    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    quality = np.exp((1 - diversity) / (2 * diversity) * (scores - scores.mean(0)) / scores.std(0))
    return [np.outer(q, q) * (unit @ unit.T) / (q @ q) for q in quality.T]


def assert_follows(samples, chances):
    """Chi-square test, with the rarest sets pooled."""
    seen = Counter(tuple(sorted(sample)) for sample in samples)
    assert all(chances.get(items, 0) > 1e-12 for items in seen)
    order = sorted(chances, key=chances.get)
    expected = np.array([chances[items] for items in order]) * len(samples)
    observed = np.array([seen[items] for items in order])
    rare = max(int((expected < 5).sum()), int((expected.cumsum() < 5).sum()) + 1)
    pooled = [[cells[:rare].sum(), *cells[rare:]] for cells in (observed, expected)]
    assert chisquare(pooled[0], np.array(pooled[1]) * len(samples) / expected.sum()).pvalue > 1e-3
