import csv
from functools import partial

import matplotlib
import numpy as np
import pandas as pd
import pytest

from pdembed import PdembedError
from pdembed.report import plots
from pdembed.report.page import Figure, Report, Section, Table, file_name, write_report
from pdembed.report.text import as_latex, readable, with_footnotes

HOSTILE = ["<script>x</script>", "=SUM(A1)", r"$\nosuch{$", "../up", "_hidden", "病院"]


TABLE = pd.DataFrame({"name": HOSTILE, "auroc": -0.7, "auroc_low": -0.8, "auroc_high": -0.6})


def write(folder):
    panel = partial(plots.plot_estimates, TABLE, rows="name", series="name", title=HOSTILE[2])
    items = [HOSTILE[0], Table(HOSTILE[0], TABLE, name="../t")]
    report = Report(
        [Section(HOSTILE[0], items)],
        TABLE,
        {HOSTILE[0]: HOSTILE[0]},
        settings={HOSTILE[0]: HOSTILE[0]},
    )
    return write_report(
        folder, HOSTILE[0], HOSTILE, TABLE, Figure("../f", HOSTILE[0], [panel]), HOSTILE, report
    )


def test_users_text_stays_text_and_no_global_setting_changes(tmp_path):
    before = matplotlib.rcParams.copy()
    page = write(tmp_path / "out").read_text(encoding="utf-8")
    assert dict.items(matplotlib.rcParams) == dict.items(before)
    assert "<script>" not in page + (tmp_path / "out/manuscript/tables.html").read_text("utf-8")
    assert all(words in page for words in ("病院", "data:image/png", "For research only", "numpy"))
    assert {own.parent.name for own in tmp_path.rglob("*.*")} == {
        "figures",
        "manuscript",
        "out",
        "tables",
    }
    with (tmp_path / "out/tables/headline.csv").open(encoding="utf-8") as file:
        assert list(csv.reader(file))[2][:2] == ["'=SUM(A1)", "-0.7"]
    assert r"\$\textbackslash{}nosuch\{\$ & -0.70 (-0.80 to -0.60)" in as_latex(TABLE, "")


@pytest.mark.parametrize("name", ["report.html", "methods.md", "tables/participants.csv"])
def test_a_report_replaces_an_earlier_one_and_nothing_else(tmp_path, name):
    assert write(tmp_path / "again") == write(tmp_path / "again")
    theirs = tmp_path / "out" / name
    theirs.parent.mkdir(parents=True)
    theirs.write_text("months of work")
    with pytest.raises(PdembedError, match="so it was kept"):
        write(tmp_path / "out")
    assert list((tmp_path / "out").rglob("*.*")) == [theirs]
    assert theirs.read_text() == "months of work"


def test_different_names_never_share_a_file():
    names = ["a b", "a/b", "A_b", "a_b", "x" * 300, "x" * 301]
    assert len({file_name(name).lower() for name in names}) == len(names)


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(PdembedError, match="cannot be written"):
        write(tmp_path / "file")


def test_intervals_ranges_gaps_and_notes_read_well():
    table = pd.DataFrame(
        [
            [0.756, 0.6, 0.9, 0.7, 0.8, "One. | Two."],
            [*[np.nan] * 5, "Two."],
            [-0.001, *[np.nan] * 4, ""],
        ],
        columns=["auroc", "auroc_low", "auroc_high", "auroc_min", "auroc_max", "note"],
    )
    text, notes = with_footnotes(table)
    assert text.to_dict("list") == {
        "AUROC": ["0.76 (0.60 to 0.90)", "0.00"],
        "AUROC range": ["0.70 to 0.80", ""],
        "note": ["[1] [2]", ""],
    }
    assert notes == ["[1] One.", "[2] Two."]
    assert list(readable(table[2:])) == ["AUROC"]
