"""The order in which a speaker's recordings are taken, up to the recipe's cap."""

import os
from collections.abc import Mapping
from hashlib import blake2s

import numpy as np
import pandas as pd

from pdembed.audio.recipe import ClipRecipe
from pdembed.corpora.segments import part_names


def cap_order(table: pd.DataFrame, recipes: Mapping[str, ClipRecipe]) -> pd.DataFrame:
    """Group the rows that share a cap, and rank each group's rows at random.

    One clip of each task comes first. A row's rank depends on the recipe's seed and on its own
    group's speaker, tasks and file names: not on row order, other rows or where the folder lies.

    Parameters
    ----------
    table : DataFrame
        From `read_corpus`.
    recipes : mapping of str to ClipRecipe
        By corpus name.

    Returns
    -------
    DataFrame
        The table's index, with integer columns ``group`` and ``rank`` (0, 1, ... in the group).
    """
    rows = table[["corpus", "speaker", "visit", "task", "path"]].reset_index(drop=True)
    corpus, names = pd.factorize(rows["corpus"])
    cap_by = np.array([recipes[name].cap_by for name in names], object)[corpus]
    seed = np.array([recipes[name].cap_random_state for name in names], np.int64)[corpus]
    shared = np.where(cap_by == "vowel_or_other", rows["task"] != "vowel", False) | np.where(
        cap_by == "ddk_with_read", rows["task"].isin(["ddk", "read"]), False
    )
    rows["cap"] = rows["task"].mask(shared, "")
    rows["group"] = rows.groupby(["corpus", "speaker", "visit", "cap"], dropna=False).ngroup()

    named = zip(rows["path"].tolist(), part_names(table), strict=True)
    rows["name"] = [path.rpartition(os.sep)[2] + part for path, part in named]
    # Files of one name in several folders are told apart by the folders' order.
    twins = rows[rows.duplicated(["group", "name"], keep=False)].sort_values("path")
    twin = twins.groupby(["group", "name"]).cumcount().reindex(rows.index, fill_value=0)
    parts = zip(seed.tolist(), rows["speaker"].tolist(), rows["name"].tolist(), twin, strict=True)
    lots = np.array([_lot(*part) for part in parts], np.uint64)

    drawn = rows[["group", "task"]].iloc[np.argsort(lots, kind="stable")]
    drawn = drawn.iloc[np.argsort(drawn.duplicated().to_numpy(), kind="stable")]
    rank = drawn.groupby("group").cumcount().sort_index()
    columns = {"group": rows["group"].to_numpy(np.int64), "rank": rank.to_numpy(np.int64)}
    return pd.DataFrame(columns, index=table.index)


def _lot(seed: int, speaker: str, name: str, twin: int) -> int:
    # A standard hash, so that no library's upgrade changes which clips a study holds.
    text = f"{seed}/{speaker}/{name}/{twin}".encode(errors="surrogatepass")
    return int.from_bytes(blake2s(text, digest_size=8).digest())
