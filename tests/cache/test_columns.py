import h5py
import numpy as np
import pandas as pd
import pytest

from pdembed.cache.columns import RawTable, hdf5_name, user_name, write_rows

KINDS = {
    "whole": [1, 2, -3, None],
    "number": [1, 2.5, None],
    "text": ["a", "007", "é" * 40, "long " * 200, None],
    "flag": [True, False],
}


@pytest.fixture
def group(tmp_path):
    with h5py.File(tmp_path / "file.h5", "w") as file:
        yield file.create_group("table", track_order=True)


@pytest.mark.parametrize("seed", range(10))
def test_random_appends_and_updates_equal_a_list_of_dicts(group, seed):
    rng, expected = np.random.default_rng(seed), []
    for _ in range(6):
        names = [name for name in KINDS if name == "flag" or rng.random() < 0.7]
        positions = rng.permutation([*range(len(expected)), -1, -1])[: rng.integers(1, 4)]
        rows = [
            {name: KINDS[name][rng.integers(len(KINDS[name]))] for name in names} for _ in positions
        ]
        write_rows(group, pd.DataFrame(rows), positions)
        for position, row in zip(positions, rows, strict=True):
            if position < 0:
                expected.append(row)
            else:
                expected[position] |= row
        stored = RawTable(group).decode().to_dict("records")
        assert [{k: v for k, v in row.items() if pd.notna(v)} for row in stored] == [
            {k: v for k, v in row.items() if v is not None} for row in expected
        ]
        assert not write_rows(group, RawTable(group).decode(), np.arange(len(expected)))


def test_numbers_give_way_to_text_in_one_column(group):
    write_rows(group, pd.DataFrame({"stage": [1, 2]}))
    write_rows(group, pd.DataFrame({"stage": ["IIb"]}))
    assert write_rows(group, pd.DataFrame({"stage": [3]}))
    assert not write_rows(group, pd.DataFrame({"stage": [3]}), np.array([3]))
    assert RawTable(group).decode()["stage"].tolist() == ["1", "2", "IIb", "3"]
    write_rows(group, pd.DataFrame({"stage": [1, 2, 2.5, 3]}), np.arange(4))
    assert RawTable(group).decode()["stage"].tolist() == [1, 2, 2.5, 3]


@pytest.mark.parametrize("text", ["", ".", "..", "a/b", "%2E", "%", "é ü", "\0"])
def test_any_text_is_one_hdf5_name(group, text):
    group.create_group(hdf5_name(text))
    assert [user_name(name) for name in group] == [text]
