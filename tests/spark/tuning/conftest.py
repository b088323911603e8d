import numpy as np
import pandas as pd
import pytest

ITEMS = 40


class Shop:
    """Users who each click mostly on what one component scores highly for them.

    `follows[u]` is that component. Items come in five clusters, and scores favour whole clusters.
    """

    def __init__(self, spark, follows, components=2, clicks=8, seed=0):
        rng, users = np.random.default_rng(seed), len(follows)
        cluster = np.arange(ITEMS) % 5
        self.follows = np.asarray(follows)
        self.names = [f"s{number}" for number in range(components)]
        self.features = (np.eye(8)[cluster] + 0.25 * rng.random((ITEMS, 8))).astype(np.float32)
        self.scores = rng.normal(size=(users, ITEMS, components))
        self.scores += rng.normal(size=(users, 5, components))[:, cluster]
        liking = 1.5 * self.scores[np.arange(users), :, self.follows]
        self.clicks = np.argsort(-liking - rng.gumbel(size=liking.shape))[:, :clicks]
        user_ids = np.arange(users)
        candidates = pd.DataFrame(self.scores.reshape(-1, components), columns=self.names).assign(
            user_id=user_ids.repeat(ITEMS), item_id=np.tile(np.arange(ITEMS), users)
        )
        feedback = pd.DataFrame(
            {"user_id": user_ids.repeat(clicks), "item_id": self.clicks.ravel()}
        )
        self.candidates = spark.createDataFrame(candidates).coalesce(2).cache()
        self.feedback = spark.createDataFrame(feedback).coalesce(1).cache()
        self.items = spark.createDataFrame(
            list(enumerate(self.features.tolist())), "item_id long, features array<float>"
        )
        self.items = self.items.coalesce(1).cache()

    def precision(self, slates):
        return np.mean([np.isin(*pair).mean() for pair in zip(slates, self.clicks, strict=True)])

    def redundancy(self, slates):
        units = self.features / np.linalg.norm(self.features, axis=1, keepdims=True)
        above = np.triu_indices(slates.shape[1], 1)
        return np.mean([(units[slate] @ units[slate].T)[above].mean() for slate in slates])


@pytest.fixture(scope="package")
def make_shop(spark):
    shops = []

    def make(*args, **options):
        shops.append(Shop(spark, *args, **options))
        return shops[-1]

    yield make
    for shop in shops:
        for frame in shop.candidates, shop.feedback, shop.items:
            frame.unpersist()


@pytest.fixture(scope="package")
def divided(make_shop):
    """Two thirds of the users follow the first component, and a third the second."""
    return make_shop(np.arange(240) % 3 // 2)
