"""The batch path, against pyversity, enumeration and dense greedy."""

import numpy as np
import pytest
import pyversity
from numpy.testing import assert_array_equal
from scipy import sparse

from dppspark import DPP, Eigenmixture, InputError, select
from tests.dpp import oracle

rng = np.random.default_rng(0)
FEATURES = rng.normal(size=(300, 16))
CANDIDATES = np.array([rng.choice(300, 40, replace=False) for _ in range(30)])
SCORES = rng.random((30, 40, 2))
EVERY_WAY = [(b, m) for b in ("mixture", "kernel", "eigen") for m in ("greedy", "sample")]


def top(scores, k):
    return np.take_along_axis(CANDIDATES, np.argsort(-scores, axis=1)[:, :k], axis=1)


@pytest.mark.parametrize("theirs", [0.2, 0.5, 0.9])
def test_greedy_equals_pyversity(theirs):
    ours = 1 / (1 + 2 * (1 - theirs))  # their theta is 1 - diversity
    picks = select(FEATURES.astype(np.float32), CANDIDATES, SCORES[..., 0], 10, ours)
    for items, scores, found in zip(CANDIDATES, SCORES[..., 0], picks, strict=True):
        expected = pyversity.diversify(FEATURES[items], scores, 10, "dpp", theirs).indices
        assert_array_equal(found, items[expected])


@pytest.mark.parametrize(("k", "window"), [(8, None), (30, 4)])
def test_kernel_mixture_and_window_equal_dense_greedy(k, window):
    picks = select(FEATURES, CANDIDATES[:5], SCORES[:5], k, 0.6, weights=[1, 3], window=window)
    for items, scores, found in zip(CANDIDATES, SCORES, picks, strict=False):
        first, second = oracle.score_kernels(FEATURES[items], scores, 0.6)
        assert_array_equal(found, items[oracle.greedy(first + 3 * second, k, window=window)])


@pytest.mark.parametrize("blend", ["mixture", "kernel", "eigen"])
@pytest.mark.parametrize("alike", [0, 8])  # alike items make rejection give way to a decomposition
def test_samples_follow_the_law(blend, alike):
    features, scores, users = FEATURES[:7, :4] + alike, SCORES[0, :7], 3000
    kernels = oracle.score_kernels(features, scores, 0.6)
    first, second = (oracle.law(kernel, [3]) for kernel in kernels)
    eigen = Eigenmixture([DPP.from_kernel(kernel) for kernel in kernels], [1, 3])
    exact = {
        "mixture": {items: (first[items] + 3 * second[items]) / 4 for items in first},
        "kernel": oracle.law(kernels[0] + 3 * kernels[1], [3]),
        "eigen": {items: np.exp(eigen.log_prob(items, 3)) for items in first},
    }
    everyone = np.tile(np.arange(7), (users, 1)), np.tile(scores, (users, 1, 1))
    picks = select(features, *everyone, 3, 0.6, "sample", weights=[1, 3], blend=blend)
    oracle.assert_follows(picks, exact[blend])


@pytest.mark.parametrize(("blend", "mode"), EVERY_WAY)
class TestEveryBlendAndMode:
    def test_zero_diversity_and_zero_weight(self, blend, mode):
        def run(scores, weights, diversity):
            return select(
                FEATURES, CANDIDATES, scores, 5, diversity, mode, blend=blend, weights=weights
            )

        assert_array_equal(run(SCORES, [1, 0], 0), top(SCORES[..., 0], 5))
        other = np.stack([SCORES[..., 0], -SCORES[..., 1]], axis=-1)
        assert_array_equal(run(SCORES, [1, 0], 0.5), run(other, [1, 0], 0.5))

    def test_the_order_of_candidates_changes_nothing(self, blend, mode):
        tied = SCORES.round(1)
        forwards = select(FEATURES, CANDIDATES, tied, 5, mode=mode, blend=blend)
        backwards = select(FEATURES, CANDIDATES[:, ::-1], tied[:, ::-1], 5, mode=mode, blend=blend)
        assert_array_equal(forwards, backwards)

    def test_past_the_rank_the_best_scores_fill(self, blend, mode):
        flat, scores = (FEATURES[:, :3] @ FEATURES[:3]).astype(np.float32), SCORES[..., 0]
        picks = select(flat, CANDIDATES, scores, 8, 0.5, mode, blend=blend)
        for found, ranked in zip(picks, top(scores, 40), strict=True):
            assert found[3:].tolist() == [item for item in ranked if item not in found[:3]][:5]

    @pytest.mark.parametrize("diversity", [1e-4, 0.2, 1])
    def test_extreme_scores(self, blend, mode, diversity):
        spiked = SCORES.copy()
        spiked[:, 0] = 1e6
        for scores in (np.ones_like(SCORES), SCORES - 5, SCORES * 1e308, spiked):
            picks = select(FEATURES, CANDIDATES, scores, 5, diversity, mode, blend=blend)
            assert all(len(set(p) & set(c)) == 5 for p, c in zip(picks, CANDIDATES, strict=True))
        assert diversity == 1 or (picks == CANDIDATES[:, :1]).any(axis=1).all()

    def test_an_all_zero_item_gets_no_bonus(self, blend, mode):
        features = np.vstack([np.zeros(16), FEATURES[:9] + 3])
        picks = select(features, [range(10)] * 20, np.ones((20, 10, 2)), 5, 0.9, mode, blend=blend)
        assert 0 not in picks

    def test_ragged_short_and_empty_lists(self, blend, mode):
        lists, scores = [[5, 6, 7, 8], [3, 3, -1, 9], []], [[1, 2, 3, 4], [1, 5, np.nan, 2], []]
        picks = select(FEATURES, lists, scores, 3, mode=mode, blend=blend)
        assert len(set(picks[0]) & {5, 6, 7, 8}) == 3
        assert (sorted(picks[1]), picks[2].tolist()) == ([-1, 3, 9], [-1] * 3)


@pytest.mark.parametrize("blend", ["kernel", "eigen"])
def test_sparse_features_equal_dense(blend):
    rng = np.random.default_rng(0)
    words = sparse.csr_array(rng.random((300, 500), np.float32) * (rng.random((300, 500)) < 0.03))
    found, expected = (
        select(f, CANDIDATES, SCORES, 8, blend=blend) for f in (words, words.toarray())
    )
    assert_array_equal(found, expected)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_bad_numbers_name_the_row(bad):
    features, scores = FEATURES.copy(), SCORES[..., 0].copy()
    features[CANDIDATES[0, 1], 2] = scores[4, 7] = bad
    with pytest.raises(InputError, match="scores: row 4, column 7"):
        select(FEATURES, CANDIDATES, scores, 5)
    for users in (1, 30):
        with pytest.raises(InputError, match=f"features: row {CANDIDATES[0, 1]} "):
            select(features, CANDIDATES[:users], SCORES[:users], 5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"candidates": CANDIDATES + 290}, "outside 0 to 299"),
        ({"candidates": CANDIDATES[0]}, "one list for each user"),
        ({"scores": SCORES[:, :9]}, "40 candidates but 9 scores"),
        ({"k": 0}, "at least 1"),
        ({"k": 10**9}, "past the limit"),
        ({"diversity": 2}, "from 0 to 1"),
        ({"mode": "sampel"}, "did you mean 'sample'"),
    ],
)
def test_mistakes_are_named(changes, message):
    good = {"features": FEATURES, "candidates": CANDIDATES, "scores": SCORES, "k": 3}
    with pytest.raises(InputError, match=message):
        select(**good | changes)


def test_a_kernel_too_large_to_decompose_is_refused_but_greedy_needs_none():
    words, everything = sparse.eye_array(50_000, format="csr"), np.arange(50_000)[None]
    with pytest.raises(InputError, match=r"50,000 candidates .* past the limit"):
        select(words, everything, everything, 3, blend="eigen")
    assert select(words, everything, everything, 3).tolist() == [[49_999, 49_998, 49_997]]
