"""Tables as clinics export them."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import pdembed
from pdembed import PdembedError
from pdembed.corpora import limits


@pytest.fixture
def read(tmp_path):
    for number in range(1, 5):
        (tmp_path / f"{number}.wav").touch()

    def table(text, **options):
        (tmp_path / "manifest.csv").write_text(text.replace(" | ", "\n"))
        return pdembed.read_corpus(tmp_path / "manifest.csv", **options)

    return table


@pytest.mark.parametrize(
    "text",
    [
        "path,speaker,sex,age,label | 1.wav,a,F,70,PD | 2.wav,a,,, | 3.wav,b,M,60,HC | 4.wav,b,,,",
        "path,speaker,sex,age,label | ,a,F,70,PD | 1.wav,a,,, | 2.wav,a,,, | ,b,M,60,HC | "
        "3.wav,b,,, | 4.wav,b,,,",
    ],
    ids=["on the first row", "on a row without a file"],
)
def test_facts_given_once_reach_every_recording(read, text):
    facts = read(text)[["sex", "age", "label"]].to_numpy().tolist()
    assert facts == [["F", 70, 1]] * 2 + [["M", 60, 0]] * 2


def test_a_label_crosses_visits_only_with_a_notice(read):
    with pytest.warns(UserWarning, match="label at one visit only"):
        table = read("path,speaker,visit,label | 1.wav,a,1,PD | 2.wav,a,2,")
    assert table["label"].tolist() == [1, 1]


def test_capped_ages(read):
    with pytest.warns(UserWarning, match="90"):
        table = read("path,speaker,age | 1.wav,a,89+ | 2.wav,b,90 and above | 3.wav,c,>89")
    assert table["age"].tolist() == [90] * 3


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_other_kinds_of_table_give_the_csvs_result(manifest, suffix):
    table, path = pd.read_csv(manifest), manifest.with_name(f"metadata.{suffix}")
    table.to_parquet(path) if suffix == "parquet" else table.to_json(
        path, orient="records", lines=True
    )
    pd.testing.assert_frame_equal(pdembed.read_corpus(path), pdembed.read_corpus(manifest))


def test_a_participants_table_is_joined_on_speaker(read, tmp_path):
    people = tmp_path / "participants.tsv"
    people.write_text("participant_id\tgroup\tsex\tupdrs\n007\tPD\tf\t31\n7\tHC\tm\tn/a\n")
    table = read("path,speaker | 1.wav,7 | 2.wav,007", participants=people)
    assert (table["label"].tolist(), table["sex"].tolist()) == ([0, 1], ["M", "F"])
    np.testing.assert_array_equal(table["updrs"], [np.nan, 31])
    with pytest.raises(PdembedError, match="differ in the label"):
        read("path,speaker,label | 1.wav,7,PD", participants=people)
    people.write_text("participant_id\tgroup\n")
    with pytest.raises(PdembedError, match="lists no participants"):
        read("path,speaker | 1.wav,7", participants=people)


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("start,end", "65,67.5"),
        ("start,end", "1:05,00:01:07.5"),
        ("start,end", "0 days 00:01:05,0 days 00:01:07.500000"),
        ("offset,duration", "65,2.5"),
    ],
)
def test_a_segment_in_any_spelling(read, columns, cells):
    table = read(f"path,speaker,{columns} | 1.wav,a,{cells}")
    assert table[["start", "end"]].to_numpy().tolist() == [[65, 67.5]]


def test_a_segment_from_timedeltas(manifest):
    table = pdembed.read_corpus(manifest)[:1]
    table = table.assign(start=pd.Timedelta(seconds=5), end=pd.Timedelta(seconds=7.5))
    assert pdembed.read_corpus(table)[["start", "end"]].to_numpy().tolist() == [[5, 7.5]]


def test_a_date_and_a_lone_duration_are_only_facts(read):
    table = read("path,speaker,start,duration | 1.wav,a,2024-01-31,2.5")
    assert (table["start"][0], "end" in table) == ("2024-01-31", False)


def test_a_workbook_is_measured_unpacked(manifest, monkeypatch):
    path = manifest.with_suffix(".xlsx")
    pd.read_csv(manifest).to_excel(path, index=False)
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(own.file_size for own in archive.infolist())
    monkeypatch.setattr(limits, "MAX_BYTES", (path.stat().st_size + unpacked) // 2)
    with pytest.raises(PdembedError, match="unpacked"):
        pdembed.read_corpus(path)


@pytest.mark.parametrize("name", ["vowel_a", "/a/", "Vowel A", "sustained phonation"])
def test_vowels_by_any_name(read, name):
    assert read(f"path,speaker,task | 1.wav,a,{name}")["task"].tolist() == ["vowel"]
