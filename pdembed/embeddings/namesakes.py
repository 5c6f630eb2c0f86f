"""Notice one group of people under two corpus names: the same ids, sexes and ages."""

from itertools import combinations

import numpy as np
import pandas as pd

from pdembed.errors import LeakError

_FEWEST_MATCHES, _RISK = 6, 1e-4
# Between two visits people grow older, though not all by the same number of birthdays.
_YEARS_APART = ((0,), (0, 1), (-1, 0), (1, 2), (-2, -1))
_COLUMNS = ["corpus", "speaker", "sex", "age"]


def marks(meta: pd.DataFrame) -> np.ndarray:
    """Hash each speaker's id, sex and age together. Saved models hold these, sorted."""
    return np.unique(np.add(*_ids_and_facts(meta)))


def same_people(known: np.ndarray, meta: pd.DataFrame) -> int:
    """Count the speakers who are among the `marks`, if far more are than by chance; else 0.

    Chance is how often it happens when each id is given another speaker's sex and age.
    """
    ids, facts = _ids_and_facts(meta)
    if min(len(ids), len(known)) < _FEWEST_MATCHES:
        return 0
    for years in _YEARS_APART:

        def matches(facts: np.ndarray, years: tuple[int, ...] = years) -> int:
            tries = (ids + facts + np.uint64(2) - np.uint64(2 + year) for year in years)
            return int(np.any([np.isin(own, known) for own in tries], axis=0).sum())

        if (found := matches(facts)) >= _FEWEST_MATCHES:
            from scipy.special import pdtrc

            rng = np.random.default_rng(0)
            chance = np.mean([matches(rng.permutation(facts)) for _ in range(20)])
            if pdtrc(found - 1, max(chance, 0.02 * found)) < _RISK:
                return found
    return 0


def namesakes(meta: pd.DataFrame) -> list[tuple[str, str, int]]:
    """List the pairs of corpora that hold the same people, with how many."""
    if meta["corpus"].nunique() < 2:
        return []
    people = meta.filter([*_COLUMNS, "other_people"]).drop_duplicates(["corpus", "speaker"])
    corpora = {str(name): own for name, own in people.groupby("corpus", sort=False)}
    pairs = (
        (a, b, same_people(marks(corpora[a]), corpora[b])) for a, b in combinations(corpora, 2)
    )
    return [pair for pair in pairs if pair[2]]


def refuse_namesakes(meta: pd.DataFrame, involving: set[str] | None = None) -> None:
    """Refuse two corpora of the same people, if one of them is among ``involving``."""
    for first, second, count in namesakes(meta):
        if involving is None or involving & {first, second}:
            raise namesake_error(first, second, count)


def namesake_error(first: str, second: str, count: int) -> LeakError:
    return LeakError(
        f"The corpora {first!r} and {second!r} list {count:,} speakers with the same ids, sexes "
        "and ages, who would be learned from in one and scored in the other. If they are the "
        f"same people, extract both with corpus={first!r}, and tell their visits apart in a visit "
        f"column. If they are not, extract {second!r} with other_people=True."
    )


def _ids_and_facts(meta: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    if "other_people" in meta:
        meta = meta[~meta["other_people"].isin([True, "True"])]
    meta = meta[_COLUMNS].dropna(subset=["speaker", "age"]).drop_duplicates(["corpus", "speaker"])
    names = np.array([str(name).casefold() for name in meta["speaker"].tolist()], object)
    sex = (meta["sex"] == "F").to_numpy() + 2 * (meta["sex"] == "M").to_numpy()
    facts = 1000 * sex + np.floor(meta["age"].to_numpy(float)).astype(int)
    return pd.util.hash_array(names, categorize=False), facts.astype(np.uint64)
