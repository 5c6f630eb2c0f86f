import re
import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pdembed.corpora import normalise_meta, read_corpus
from pdembed.errors import PdembedError
from tests.corpora.trees import files, text, workbook

CLEAN = [
    "path,speaker,label,task,sex,age,score,code",
    "audio/José.wav,007,1,vowel,F,61.5,2.5,01",
    "audio/b.wav,7,0,read,M,70,,02",
    "audio/c.wav,NA,,ddk,,,10,10",
]


@pytest.fixture
def root(tmp_path):
    return files(tmp_path / "clinic", "audio/José.wav", "audio/b.wav", "audio/c.wav")


@pytest.fixture
def read(root):
    def read(*lines, encoding="utf-8", **options):
        return read_corpus(text(root / "manifest.csv", *lines, encoding=encoding), **options)

    return read


def test_a_clean_manifest(read, root):
    expected = {
        "corpus": ["clinic"] * 3,
        "speaker": ["007", "7", "NA"],
        "visit": ["-"] * 3,
        "task": ["vowel", "read", "ddk"],
        "item": ["-"] * 3,
        "sex": ["F", "M", "-"],
        "age": [61.5, 70, "-"],
        "label": [1, 0, "-"],
        "path": [str(root / "audio" / name) for name in ("José.wav", "b.wav", "c.wav")],
        "recipe": ["default"] * 3,
        "score": [2.5, "-", 10],
        "code": ["01", "02", "10"],
    }
    table = read(*CLEAN)
    assert list(table) == list(expected)
    assert table.astype(object).where(table.notna(), "-").to_dict("list") == expected
    numeric = ["age", "label", "score"]
    assert set(table.dtypes[numeric]) == {np.dtype(float)}
    assert set(table.dtypes.drop(numeric)) == {pd.Series(["text"]).dtype}
    pd.testing.assert_frame_equal(read_corpus(root), table)


def semicolons(line):
    return re.sub(r"(?<=\d)\.(?=\d)", ",", line.replace(",", ";"))


SAVED = {
    "semicolons and decimal commas": [*map(semicolons, CLEAN)],
    "excel's separator line": ["sep=;", *map(semicolons, CLEAN)],
    "tabs": [line.replace(",", "\t") for line in CLEAN],
    "windows lines": [line + "\r" for line in CLEAN],
    "a title": ["Clinic, by age; 2024", "", *CLEAN],
    "empty rows": [CLEAN[0], "", CLEAN[1], ",,,,,,,", " ", *CLEAN[2:], ""],
    "blanks": [" " + line.replace(",", "\xa0, ") + " " for line in CLEAN],
    "quotes": ['"' + line.replace(",", '" , "') + '"' for line in CLEAN],
    "trailing commas": [CLEAN[0], *(line + ",," for line in CLEAN[1:])],
    "an index": [f"{n or ''},{line}" for n, line in enumerate(CLEAN)],
    "joined twice": CLEAN * 2,
    "windows paths": [
        line.replace("audio/", ".\\AUDIO\\").replace(".wav", ".WAV") for line in CLEAN
    ],
    "macos accents": [unicodedata.normalize("NFD", line) for line in CLEAN],
    "other words": [
        "File Name,SUBJECT,Diagnosis,Task,gender,Age (years),score,code",
        "audio/José.wav,007,Parkinson\N{RIGHT SINGLE QUOTATION MARK}s,Vowels,w,61.5 years,2.5,01",
        "audio/b.wav,7,Healthy,Reading,MALE,70.0,NA,02",
        "audio/c.wav,NA,n/a,/pa-ta-ka/,?,NA,10,10",
    ],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", SAVED)
def test_as_people_save_them(read, form, encoding):
    if (form, encoding) == ("macos accents", "cp1252"):
        encoding = "utf-8"
    table = read(*SAVED[form], encoding=encoding)
    kept = table.filter(regex="(?i)^diagnosis$")  # A label's own words stay, for use as an outcome.
    pd.testing.assert_frame_equal(table.drop(columns=kept.columns), read(*CLEAN))


def test_utf8_is_never_taken_for_something_else(read):
    rng = np.random.default_rng(0)
    for _ in range(40):
        name = "".join(rng.choice(list("aéÉßñčťľÖЖ李°µ€_1"), rng.integers(1, 40)))
        assert read("path,speaker", f"audio/b.wav,{name}")["speaker"].item() == name


def test_excel(read, root):
    rows = [
        CLEAN[0].split(","),
        ["audio/José.wav", "007", True, "vowel", "F", 61.5, 2.5, "01"],
        ["audio/b.wav", 7, 0, "read", "M", 70, None, "02"],
        ["audio/c.wav", "NA", None, "ddk", None, None, 10, 10],
    ]
    shifted = [["Our study"], [], *([None, *row] for row in rows)]
    path = workbook(root / "clinic.xlsx", {"People": [["id", "sex", "age"]], "Files": shifted})
    pd.testing.assert_frame_equal(read_corpus(path), read(*CLEAN))

    workbook(path, {"Patients": rows[:2], "Controls": [rows[0][:3], rows[2][:3]]})
    with pytest.raises(PdembedError, match="'Patients', 'Controls'"):
        read_corpus(path)
    assert read_corpus(path, sheet="controls")["speaker"].item() == "7"
    assert read_corpus(path, sheet=0)["speaker"].item() == "007"
    with pytest.raises(PdembedError, match="no sheet 'Both'"):
        read_corpus(path, sheet="Both")


def test_merged_cells_speak_for_their_rows(root):
    rows = [["speaker", "label", "file"], ["a", "PD", "audio/b.wav"], [None, None, "audio/c.wav"]]
    table = read_corpus(workbook(root / "x.xlsx", {"x": rows}, merged=["A2:A3", "B2:B3"]))
    assert table[["speaker", "label"]].to_numpy().tolist() == [["a", 1], ["a", 1]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("path,speaker,label B,a,PD C,b,MSA", r"label 'MSA' in row 3\. .*labels=\{'MSA': 1\}"),
        ("path,speaker,label B,a,-1 C,b,0.1", r"label '-1', '0\.1' in rows 2, 3"),
        ("path,speaker,label B,a,PD? C,b,PD-", r"label 'PD\?', 'PD-'"),
        ("path,speaker,sex B,a,0 C,b,1", r"sex '0', '1' in rows 2, 3\. .*sex=\{'0': 'F'\}"),
        ("path,speaker,age B,a,1951 C,b,old", r"age '1951', 'old' in rows 2, 3"),
        ("path,speaker,split B,a,3", r"split '3' in row 2"),
        ("title  path,speaker,label B,a,PD  C,a,HC", r"two labels \('a'\) in rows 4, 6"),
        ("path,speaker,sex B,a,F C,a,M", "two sexes"),
        ("path,speaker,visit,split B,a,1,train C,a,2,test", "two splits"),
        ("path,speaker B,p1 C,P1", "letter case"),
        ("path,speaker B,a C,", "no speaker in row 3"),
        ("path,speaker,corpus B,a,x C,b,", "no corpus in row 3"),
        ("path,speaker B,a ./B,b", "one file listed with different values in rows 2, 3"),
        ("path,label B,PD", r"no speaker column among 'path', 'label'.*speaker='file'"),
        ("path,subject,participant B,a,b", "'subject', 'participant' could be the speaker"),
        ("path,speaker,speaker B,a,b", "two columns named 'speaker'"),
        ("path,speaker B,a x.wav,b y.wav,c", r"most files are missing.*x\.wav.*rows 3, 4"),
        ("path,speaker,age B,a,61,5", "row 2 has 4 cells"),
        ('path,speaker,note B,a,"loud C,b,fine', "quote in row 2 is not closed"),
        ("path,speaker,recipe B,a,cake", "unknown recipe 'cake'"),
        ("path,speaker,recipe B,a,ah C,b,ipvs", "second recipe"),
        ("path,speaker", "lists no recordings"),
        ("", "is empty"),
        ("\0\1\2", "not a text table"),
    ],
)
def test_faults_name_their_rows_and_cure(read, lines, message):
    with pytest.raises(PdembedError, match=message):
        read(*lines.replace("B,", "audio/b.wav,").replace(" C,", " audio/c.wav,").split(" "))


def test_all_faults_come_in_one_message(read):
    with pytest.raises(PdembedError, match=r"(?s)3 problems.*label.*sex.*missing"):
        read("path,speaker,label,sex", "x.wav,a,maybe,2")


def test_options_settle_what_is_ambiguous(read):
    lines = "Sound,Code,label,Dx,sex", "audio/b.wav,a,x,2.0,0", "audio/c.wav,b,y,msa,1"
    maps = {"labels": {2: "PD", "MSA": None}, "sex": {"0": "female", 1: "M"}}
    table = read(*lines, columns={"path": "sound", "Code": "speaker", "label": "Dx"}, **maps)
    np.testing.assert_equal(table["label"].to_numpy(), [1, np.nan])
    assert table[["sex", "label_original"]].to_numpy().tolist() == [["F", "x"], ["M", "y"]]
    with pytest.raises(PdembedError, match="one of its headers: Sound, Code"):
        read(*lines, columns={"speaker": "Who"})
    with pytest.raises(PdembedError, match="labels= maps to '2'"):
        read(*CLEAN, labels={"PD": 2})


def test_ignored_columns_stay_ignored(read):
    lines = "path,speaker,diagnosis,gender,Split", "audio/b.wav,a,PD,F,3"
    table = read(*lines, columns=dict.fromkeys(["label", "sex", "split"]))
    assert table[["label", "sex"]].isna().all(axis=None)
    pd.testing.assert_frame_equal(read_corpus(table), table)


def test_what_is_allowed(read):
    table = read(
        "path,speaker,visit,label,diagnosis,split,note",
        'audio/b.wav,a,1,0,fine,Val,"two\nlines, quoted"',
        "audio/c.wav,a,2,1,tremor,dev,",
        "gone.wav,b,,,,,",
    )
    assert table.loc[1, ["label", "diagnosis", "split"]].tolist() == [1, "tremor", "validation"]
    assert table.loc[0, "note"] == "two\nlines, quoted"
    assert set(table["task"]) == {"unspecified"}


def test_task_fills_only_gaps(read):
    table = read("path,speaker,task", "audio/b.wav,a,Picture", "audio/c.wav,a,", task="Vowels")
    assert table["task"].tolist() == ["picture", "vowel"]


@pytest.mark.parametrize(
    "values", [["1,234", "5"], ["+421901", "1"], ["12345678901234567890", "1"], ["12E3", "1"]]
)
def test_doubtful_numbers_stay_text(read, values):
    rows = [f"audio/{name}.wav;{name};{value}" for name, value in zip("bc", values, strict=True)]
    assert read("path;speaker;x", *rows)["x"].tolist() == values


def test_corpus_names(root, read, monkeypatch):
    assert set(read_corpus(text(root / "wave 2.tsv", *CLEAN))["corpus"]) == {"wave 2"}
    assert set(read_corpus(text(root / "Metadata.csv", *CLEAN))["corpus"]) == {"clinic"}
    monkeypatch.chdir(root)
    frame = pd.DataFrame({"path": [Path("audio/b.wav")], "speaker": [7.0], "label": [True]})
    before = frame.copy()
    row = read_corpus(frame).loc[0, ["corpus", "speaker", "label", "path"]]
    assert row.tolist() == ["corpus", "7", 1, str(root / "audio/b.wav")]
    pd.testing.assert_frame_equal(frame, before)
    both = read_corpus([frame, read(*CLEAN)])
    with pytest.raises(PdembedError, match="would mix their speakers"):
        read_corpus(both, corpus="one")
    with pytest.raises(
        PdembedError, match=r"two labels \('7'\) in rows 0 of source 1, 3 of source"
    ):
        read_corpus([frame, root / "manifest.csv"], corpus="one")


def test_two_sites_do_not_become_one_corpus_by_accident(tmp_path):
    sites = [files(tmp_path / site, "1.wav") for site in ("north", "south")]
    manifests = [text(site / "data.csv", "path,speaker", "1.wav,1") for site in sites]
    with pytest.raises(PdembedError, match="would both be the corpus 'data'"):
        read_corpus(manifests)
    assert len(read_corpus(manifests, corpus="one")) == 2


def test_what_is_no_source(root):
    (root / "bad.xlsx").write_text("path,speaker")
    for source, message in [
        (root / "nowhere", "does not exist"),
        (root / "audio", "holds no corpus"),
        (root / "audio/b.wav", "not a manifest"),
        (root / "bad.xlsx", "cannot be read as a workbook"),
        ([], "nothing to read"),
        (3, "not int"),
        (pd.DataFrame(), "no path column and no speaker column"),
    ]:
        with pytest.raises(PdembedError, match=message):
            read_corpus(source)


def test_real_manifests(real_data):
    for name in ("svd", "voiced"):
        expected = pd.read_csv(real_data / name / "manifest.csv").drop(columns="path")
        table = read_corpus(real_data / name)[list(expected)]
        pd.testing.assert_frame_equal(table, expected, check_dtype=False)


def test_normalise_meta_touches_only_what_is_there():
    columns = {"speaker": [7, 8], "label": pd.Categorical(["PD", None]), "x": [" 1", "2"]}
    table = pd.DataFrame(columns, index=[5, 5])
    expected = table.assign(speaker=["7", "8"], label=[1, np.nan])
    pd.testing.assert_frame_equal(normalise_meta(table), expected)
    assert table["speaker"].tolist() == [7, 8]
    assert normalise_meta(table.iloc[:0]).empty


def test_contradictions_are_those_of_a_groupby():
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(60):
        choices = {
            "corpus": "ab",
            "speaker": "xyz",
            "visit": ["1", "2", None],
            "label": [0, 1, None],
        }
        table = pd.DataFrame({k: rng.choice(np.array([*v], object), 9) for k, v in choices.items()})
        groups = table.groupby(["corpus", "speaker", "visit"], dropna=False)
        torn = table.index[(groups["label"].transform("nunique") > 1) & table["label"].notna()]
        outcomes.add(len(torn) > 0)
        if len(torn):
            with pytest.raises(PdembedError, match=rf"rows {', '.join(map(str, torn))}\."):
                normalise_meta(table)
        else:
            assert len(normalise_meta(table)) == 9
    assert outcomes == {False, True}


@pytest.mark.parametrize(
    ("written", "number"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\xa0234", 1234),
        ("\N{MINUS SIGN}2,5", -2.5),
        ("6.15E+01", 61.5),
        ("0,125", 0.125),
        ("1.234", 1.234),
    ],
)
def test_spellings_of_numbers(read, written, number):
    assert read("path;speaker;x", f"audio/b.wav;a;{written}")["x"].item() == number


def test_ids_that_went_through_floats(read):
    table = read("path,speaker,visit", "audio/b.wav,7.0,1.0", "audio/c.wav,7.10,1.5")
    assert table[["speaker", "visit"]].to_numpy().tolist() == [["7", "1"], ["7.10", "1.5"]]


def test_parent_paths_from_a_linked_folder(root, tmp_path):
    text(root / "lists/a.csv", "path,speaker", "../audio/b.wav,a")
    (tmp_path / "link").symlink_to(root / "lists")
    assert Path(read_corpus(tmp_path / "link/a.csv")["path"].item()).samefile(root / "audio/b.wav")


def test_a_stray_cell_in_the_far_corner_is_refused(root):
    book = openpyxl.Workbook()
    book.active.append(["path", "speaker"])
    book.active["XFD1048576"] = "x"
    book.save(root / "x.xlsx")
    with pytest.raises(PdembedError, match="1,048,576 rows and 16,384 columns, past the limit"):
        read_corpus(root / "x.xlsx")
