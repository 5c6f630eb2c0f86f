import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from pdembed.corpora import locate, read_corpus
from pdembed.errors import PdembedError
from tests.corpora import trees

EXPECTED = {
    "ah": ["AH_001A_AB-12 - vowel a M 43 0", "AH_123456789-CD-34 - vowel a F 71.5 1"],
    "mdvr_kcl": ["ID18 - read - - - 1", "ID22 - read - - - 0", "ID22 - spontaneous - - - 0"],
    "neurovoz": [
        "HC_0007 - read pan_vino F 61 0",
        "HC_0007 - vowel a F 61 0",
        "PD_0007 - ddk pataka M 74 1",
        "PD_0007 - spontaneous free M 74 1",
        "PD_0112 - vowel u - - 1",
    ],
    "ewa_db": [
        "007 - naming pes F 66 0",
        "007 - spontaneous big3 F 66 0",
        "p1 - ddk pataka M - 1",
        "p1 - vowel a M - 1",
    ],
    "pc_gita": [
        "AVPEPUDEA0001 - ddk pataka M 64 1",
        "AVPEPUDEA0001 - modulated_vowel e M 64 1",
        "AVPEPUDEA0001 - spontaneous monologonr M 64 1",
        "AVPEPUDEAC0001 - read readtext F 59 0",
        "AVPEPUDEAC0001 - vowel a F 59 0",
        "AVPEPUDEAC0001 - vowel a F 59 0",
    ],
    "svd": ["900 12 read phrase F 37 0", "900 12 vowel a F 37 0", "900 40 vowel u F 40 1"],
}
ALL = [*EXPECTED, "ipvs"]


def lines(table, first="speaker"):
    rows = table.loc[:, first:"label"].astype(object).to_numpy()
    words = [["-" if pd.isna(v) else str(v).removesuffix(".0") for v in row] for row in rows]
    return sorted(map(" ".join, words))


@pytest.mark.parametrize("name", EXPECTED)
def test_each_corpus_as_published(tmp_path, name):
    assert lines(read_corpus(getattr(trees, name)(tmp_path))) == EXPECTED[name]


@pytest.mark.parametrize("name", ALL)
def test_from_the_parent_of_a_doubled_folder_and_back_through_csv(tmp_path, name):
    root = getattr(trees, name)(tmp_path / "downloads/copy/copy")
    table = read_corpus(root)
    assert set(table["corpus"]) == set(table["recipe"]) == {name}
    assert all(Path(path).is_file() for path in locate(table["path"].tolist()))
    table.to_csv(tmp_path / "saved.csv")
    for source in (tmp_path / "downloads", table, tmp_path / "saved.csv"):
        pd.testing.assert_frame_equal(read_corpus(source), table)
    assert set(read_corpus(root, corpus="mine")["recipe"]) == {name}


def test_all_together(tmp_path):
    table = read_corpus([getattr(trees, name)(tmp_path / name) for name in ALL])
    assert table["corpus"].unique().tolist() == ALL
    pd.testing.assert_frame_equal(read_corpus(table), table)
    with pytest.raises(PdembedError, match=r"several corpora: 'ah'.*a list"):
        read_corpus(tmp_path)


def test_pc_gita_prefers_originals(tmp_path):
    paths = " ".join(read_corpus(trees.pc_gita(tmp_path))["path"])
    assert "sin normalizar" in paths
    assert "non-normalized" in paths


def test_pc_gitas_leftovers_are_skipped(tmp_path):
    root = trees.pc_gita(tmp_path)
    folder = Path(read_corpus(root)["path"][0]).parent
    trees.files(folder, "las que sobraron/AVPEPUDEA0099a1.wav")
    table = read_corpus(root)
    assert lines(table) == EXPECTED["pc_gita"]
    assert any("leftovers" in own["reason"] for own in table.attrs["skipped"])


def test_svds_electroglottographs_are_skipped(tmp_path):
    root = trees.files(trees.svd(tmp_path), "healthy/139/139-a_n.nsp")
    with (root / "healthy/overview.csv").open("a") as overview:
        overview.write("\n139,n,1998-03-01,901,1960-03-02,w,\n")
    table = read_corpus(root)
    assert lines(table) == EXPECTED["svd"]
    assert ["electroglottograph" in own["reason"] for own in table.attrs["skipped"]] == [True]


def test_ewa_db_keeps_other_diagnoses_on_request(tmp_path):
    trees.ewa_db(tmp_path)
    other = read_corpus(tmp_path, diagnoses="all").query("speaker == 'both'")
    assert (other["diagnosis"].tolist(), other["label"].count()) == (["Alzheimer-Parkinson"], 0)


def test_pc_gita_names_an_unknown_task(tmp_path):
    root = trees.files(trees.pc_gita(tmp_path), "singing/AVPEPUDEA0001_song.wav")
    table = read_corpus(root)
    assert lines(table) == EXPECTED["pc_gita"]
    assert any(
        own["path"].endswith("_song.wav") and "task" in own["reason"]
        for own in table.attrs["skipped"]
    )


@pytest.mark.parametrize("headers", [["sex", "age"], ["Sex", "Age"], ["Gender", "Age (years)"]])
def test_a_speaker_table_joins_on(tmp_path, headers):
    table = read_corpus(trees.mdvr_kcl(tmp_path))
    people = pd.DataFrame(
        [["ID18", "female", 70], ["ID22", "m", 55]], columns=["speaker", *headers]
    )
    joined = read_corpus(table.merge(people, on="speaker"))
    assert list(joined) == list(table)
    assert lines(joined)[:2] == ["ID18 - read - F 70 1", "ID22 - read - M 55 0"]
    assert joined.loc[1, "hoehn_yahr":].tolist() == [4, 3, 2]


def test_a_stray_file_is_named_and_left_out(tmp_path):
    root = trees.files(trees.mdvr_kcl(tmp_path), "ReadText/HC/mic test.wav")
    table = read_corpus(root)
    assert lines(table) == EXPECTED["mdvr_kcl"]
    assert table.attrs["skipped"][0]["path"].endswith("mic test.wav")


def test_a_changed_table_is_named(tmp_path):
    trees.text(trees.ewa_db(tmp_path) / "FILES.TSV", "SPEAKER_CODE\tINCLUSIVE_CRITERIA", "p1\tTrue")
    with pytest.raises(PdembedError, match=r"FILES\.TSV lacks the column 'AUDIOFILE'"):
        read_corpus(tmp_path)


def test_svd_dates_are_never_guessed(tmp_path):
    overview = trees.svd(tmp_path) / "healthy/overview.csv"
    overview.write_text(overview.read_text().replace("1998-03-01", "01/03/1998"))
    with pytest.raises(PdembedError, match="'01/03/1998', which could be misread"):
        read_corpus(tmp_path)


def test_ipvs_people(tmp_path):
    table = read_corpus(trees.ipvs(tmp_path))
    assert sorted(lines(rows, "visit") for _, rows in table.groupby("speaker")) == [
        ["1 ddk d1 M 68 0", "1 vowel a M 68 0"],
        ["1 read b1 F 24 0"],
        ["1 read b2 M 76 1"],
        ["1 read pr1 M 29 0"],
        ["1 vowel a M 64 1", "2 read fb1 M 65 1", "2 vowel a M 65 1", "2 vowel e M 65 1"],
    ]


def test_ipvs_names_stay_out_and_pseudonyms_survive_a_move(tmp_path):
    root = trees.ipvs(tmp_path / "a")
    table = read_corpus(root)
    assert not re.search("(?i)quirino|zelinda|ortensio|QZU|52M|2017", table.to_csv())
    real = locate([*table["path"], "/elsewhere/x.wav"])
    assert sorted(real[:-1]) == sorted(map(str, root.rglob("*.wav")))
    assert real[-1] == "/elsewhere/x.wav"

    moved = root.rename(tmp_path / "b")
    assert locate(table["path"].tolist()) == table["path"].tolist()
    table["path"] = table["path"].str.replace(str(root), str(moved))
    pd.testing.assert_frame_equal(read_corpus(moved), table)


def test_ipvs_pseudonyms_do_not_follow_from_names(tmp_path):
    root = trees.ipvs(tmp_path)
    before = read_corpus(root)
    for path in root.rglob("*.wav"):
        path.write_bytes(path.read_bytes()[::-1])
    after = read_corpus(root)
    assert set(before["speaker"]).isdisjoint(after["speaker"])
    assert {Path(p).name for p in before["path"]}.isdisjoint(Path(p).name for p in after["path"])


def test_ipvs_held_twice_is_read_once(tmp_path):
    shutil.copytree(trees.ipvs(tmp_path), tmp_path / "italian_parkinson")
    assert len(read_corpus(tmp_path)) == 9


def test_ipvs_groups_unzipped_apart_are_joined(tmp_path):
    for number, group in enumerate(list(trees.ipvs(tmp_path / "whole").iterdir())):
        shutil.copytree(group, tmp_path / f"apart/{number}" / group.name.replace("'", "_"))
    assert lines(read_corpus(tmp_path / "apart")) == lines(read_corpus(tmp_path / "whole"))


def test_ipvs_drops_copies_but_not_namesakes(tmp_path):
    root = trees.ipvs(tmp_path)
    first = next(root.rglob("1-5/*"))
    again = shutil.copytree(first, first.parent.with_name("11-16") / first.name)
    assert len(read_corpus(root)) == 9
    next(again.iterdir()).write_bytes(b"another take")
    assert len(set(locate(read_corpus(root)["path"].tolist()))) == 10


def test_the_real_ah(real_data):
    table = read_corpus(real_data / "ah").set_index("speaker").sort_index()
    workbook = real_data / "ah/Demographics_age_sex.xlsx"
    sheet = pd.read_excel(workbook, index_col=0, engine="openpyxl").sort_index()
    assert table["label"].value_counts().to_dict() == {0: 41, 1: 40}
    assert table["label"].tolist() == (sheet["Label"] == "PwPD").tolist()
    assert table[["age", "sex"]].to_numpy().tolist() == sheet[["Age", "Sex"]].to_numpy().tolist()
