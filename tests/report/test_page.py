import csv
from functools import partial

import matplotlib
import numpy as np
import pandas as pd
import pytest

from pdembed import PdembedError
from pdembed.report import plots
from pdembed.report.page import Figure, Section, Table, file_name, write_report
from pdembed.report.text import readable, with_footnotes

HOSTILE = ["<script>x</script>", "=SUM(A1)", r"$\nosuch{$", "../up", "_hidden", "病院"]


def test_users_text_stays_text_and_no_global_setting_changes(tmp_path):
    table = pd.DataFrame({"name": HOSTILE, "auroc": -0.7, "auroc_low": -0.8, "auroc_high": -0.6})
    panel = partial(plots.plot_estimates, table, rows="name", series="name", title=HOSTILE[2])
    items = [HOSTILE[0], Table(HOSTILE[0], table, name="../t"), Figure("../f", HOSTILE[0], [panel])]
    before = matplotlib.rcParams.copy()
    path = write_report(
        tmp_path / "out",
        title=HOSTILE[0],
        findings=HOSTILE,
        sections=[Section(HOSTILE[0], items)],
        settings={HOSTILE[0]: HOSTILE[0]},
    )
    assert dict.items(matplotlib.rcParams) == dict.items(before)
    page = path.read_text(encoding="utf-8")
    assert "<script>" not in page
    assert all(words in page for words in ("病院", "data:image/png", "For research only", "numpy"))
    written = sorted((own.parent.name, own.suffix) for own in tmp_path.rglob("*.*"))
    assert written == [
        ("figures", ".pdf"),
        ("figures", ".png"),
        ("out", ".html"),
        ("tables", ".csv"),
    ]
    with next(tmp_path.rglob("*.csv")).open(encoding="utf-8") as file:
        assert list(csv.reader(file))[2][:2] == ["'=SUM(A1)", "-0.7"]


def test_different_names_never_share_a_file():
    names = ["a b", "a/b", "A_b", "a_b", "x" * 300, "x" * 301]
    assert len({file_name(name).lower() for name in names}) == len(names)


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(PdembedError, match="cannot be written"):
        write_report(tmp_path / "file", title="", findings=[], sections=[], settings={})


def test_intervals_ranges_gaps_and_notes_read_well():
    table = pd.DataFrame(
        [
            [0.756, 0.6, 0.9, 0.7, 0.8, "One. | Two."],
            [*[np.nan] * 5, "Two."],
            [-0.001, *[np.nan] * 4, ""],
        ],
        columns=["auroc", "auroc_low", "auroc_high", "auroc_min", "auroc_max", "note"],
    )
    text, notes = with_footnotes(table, {})
    assert text.to_dict("list") == {
        "AUROC": ["0.76 (0.60 to 0.90)", "n/a", "0.00"],
        "AUROC range": ["0.70 to 0.80", "", ""],
        "note": ["[1] [2]", "[2]", ""],
    }
    assert notes == ["[1] One.", "[2] Two."]
    assert list(readable(table[2:])) == ["AUROC"]
