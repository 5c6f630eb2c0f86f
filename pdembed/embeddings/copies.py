"""Link recordings that are copies of each other, by their prints."""

import numpy as np
import pandas as pd

from pdembed.audio.prints import near_copies
from pdembed.embeddings.speakers import least_of_linked


def linked_ids(ids: np.ndarray, prints: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Give the rows in the mask ``new``, and all that they are copies of, one id between them.

    It is the least of their ids, so it does not depend on the order in which they came.
    """
    fresh = np.flatnonzero(new)
    first, second = near_copies(prints[fresh], prints).T
    first = fresh[first]
    if not (apart := ids[first] != ids[second]).any():
        return ids
    codes, names = pd.factorize(ids, sort=True)
    ends = codes[np.concatenate([first[apart], second[apart]])]
    least = np.arange(len(names))
    least[ends] = least_of_linked(ends, np.tile(np.arange(apart.sum()), 2))
    return np.asarray(names, object)[least[codes]]
