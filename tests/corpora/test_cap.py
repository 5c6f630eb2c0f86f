import numpy as np
import pandas as pd
import pytest

from pdembed.audio import ClipRecipe
from pdembed.corpora import RECIPES, cap_order

TASKS = ["vowel"] * 12 + ["read"] * 16 + ["ddk", "spontaneous"]


def table(corpus="a", root="/data", speakers=20, layout="{root}/{speaker}/{number}.wav"):
    rows = [
        (
            corpus,
            f"s{speaker}",
            None,
            task,
            layout.format(root=root, speaker=speaker, number=number),
        )
        for speaker in range(speakers)
        for number, task in enumerate(TASKS)
    ]
    return pd.DataFrame(rows, columns=["corpus", "speaker", "visit", "task", "path"])


@pytest.mark.parametrize(
    ("recipe", "kept"),
    [
        (RECIPES["default"], {"vowel": 8, "read": 7, "ddk": 1, "spontaneous": 1}),
        (RECIPES["ewa_db"], {"vowel": 8, "read": 6, "ddk": 1, "spontaneous": 1}),
        (ClipRecipe(cap_by="task"), {"vowel": 8, "read": 8, "ddk": 1, "spontaneous": 1}),
    ],
)
def test_who_shares_a_cap_and_that_each_task_is_kept(recipe, kept):
    rows = table()
    order = cap_order(rows, {"a": recipe})
    for _, ranks in order.groupby("group")["rank"]:
        assert sorted(ranks) == list(range(len(ranks)))
    for _, tasks in rows[order["rank"] < 8].groupby("speaker")["task"]:
        assert tasks.value_counts().to_dict() == kept


def test_visits_and_corpora_have_their_own_caps():
    rows = pd.concat([table(speakers=1).assign(visit=visit) for visit in (None, "1", "2")])
    rows = pd.concat([rows, table("b", speakers=1)])
    order = cap_order(rows, dict.fromkeys("ab", ClipRecipe()))
    assert order.index.equals(rows.index)
    assert order["group"].nunique() == 4 * 3


@pytest.mark.parametrize(
    "layout", ["{root}/{speaker}/{number}.wav", "{root}/{speaker}/{number}/x.wav"]
)
def test_only_the_seed_changes_the_choice(layout):
    recipes = {"a": ClipRecipe(), "b": RECIPES["ewa_db"]}
    rank = cap_order(table(layout=layout), recipes)["rank"]
    others = table("b").set_axis(range(1000, 1600))
    mixed = pd.concat([others, table(root="/moved/far", layout=layout)]).sample(
        frac=1, random_state=0
    )
    pd.testing.assert_series_equal(cap_order(mixed, recipes)["rank"].loc[rank.index], rank)
    reseeded = cap_order(table(layout=layout), {"a": ClipRecipe(cap_random_state=1)})["rank"]
    assert (reseeded != rank).mean() > 0.7


def test_every_take_is_as_likely():
    rank = cap_order(table(speakers=400), {"a": ClipRecipe()})["rank"].to_numpy()
    np.testing.assert_allclose((rank.reshape(400, -1)[:, :12] < 8).mean(axis=0), 8 / 12, atol=0.08)
