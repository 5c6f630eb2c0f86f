"""Rows and vectors cannot be parted, and new values are checked as a manifest's are."""

import numpy as np
import pandas as pd
import pytest

import pdembed
from pdembed import PdembedError


@pytest.fixture
def aged():
    meta = pd.DataFrame({"speaker": list("abcd"), "age": [70, 50, 80, 60], "label": [1, 0, 1, 0]})
    return pdembed.Embeddings.from_arrays(meta[["age"]].to_numpy(), meta)


@pytest.mark.parametrize(
    "edit",
    [
        "data.meta = data.meta.sort_values('age').reset_index(drop=True)",
        "data.meta = data.meta[data.meta['age'] > 55]",
        "data.meta.sort_values('age', inplace=True)",
        "data.meta.drop(index=0, inplace=True)",
        "data.meta['label'] = 2",
        "data.meta.loc[0, 'label'] = 2",
    ],
)
@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_the_table_cannot_be_edited_in_place(aged, edit):
    with pytest.raises(PdembedError, match="assign"):
        exec(edit, {"data": aged})
    np.testing.assert_array_equal(aged.features(0)[:, 0], aged.meta["age"])


def test_a_mask_or_column_from_a_sorted_table_follows_its_index(aged):
    by_age = aged.meta.sort_values("age")["age"]
    assert aged[by_age > 65].features(0)[:, 0].tolist() == [70, 80]
    assert aged.assign(months=12 * by_age).meta["months"].tolist() == [840, 600, 960, 720]


def test_assign_and_join_read_values_as_a_manifest_does(aged):
    assert aged.assign(label="PD").y.tolist() == [1] * 4
    assert aged.assign(sex=["female", "M", "w", None]).meta["sex"][:3].tolist() == ["F", "M", "F"]
    for labels in ([0.5, 1.5, 2.5, 0], [0, 1, 2, 0]):
        with pytest.raises(PdembedError, match="label"):
            aged.assign(label=labels)
    with pytest.raises(PdembedError, match="sex"):
        aged.join(pd.DataFrame({"speaker": ["a"], "sex": ["purple"]}))
