"""What every result's report promises."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure

import pdembed
from pdembed import HeadClassifier, HeadRegressor, cross_evaluate
from pdembed.report.plots import plot_forest
from tests.studies.voices import embedded, speakers

META = speakers("ab", 24, ("vowel", "vowel"))
DATA = embedded(META).assign(kind=np.take(list("xyz"), META["age"] % 3))
QUICK = {"n_repeats": 1, "n_rounds": 100}
RESULTS = {
    "two classes": lambda: cross_evaluate(
        None, DATA, over=["age", "sex"], prevalence=0.05, **QUICK
    ),
    "several": lambda: cross_evaluate(HeadClassifier(outcome="kind"), DATA, **QUICK),
    "number": lambda: cross_evaluate(HeadRegressor("age"), DATA, **QUICK),
    "added value": lambda: pdembed.added_value(DATA, **QUICK),
    "comparison": lambda: pdembed.compare(HeadClassifier(), HeadClassifier(1), DATA, **QUICK),
    "reliability": lambda: pdembed.reliability(cross_evaluate(None, DATA, **QUICK), "item"),
    "study": lambda: pdembed.transfer_study(
        DATA, "a", head=HeadClassifier(), fold_repeats=1, n_repeats=1, progress=False
    ),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_report_opens_with_few_plain_findings_and_holds_a_manuscripts_parts(name, tmp_path):
    result = RESULTS[name]()
    page = BeautifulSoup(result.save(tmp_path).read_text("utf-8"), "html.parser")
    findings = [item.text for item in page.select("#findings li")]
    assert findings == result.findings
    assert 0 < len(findings) <= 6
    assert len(" ".join(findings).split()) <= 220
    assert " ".join(findings[0].split()[:6]) in " ".join(str(result).split())
    assert not re.search(r"\bnan\b|\bH[123]\b", " ".join(findings))
    assert len(page.select("header img")) == 1
    for row in page.select("tbody tr"):
        assert any(cell.text != "n/a" for cell in row.select("td")[1:])
    assert "References" in (tmp_path / "methods.md").read_text("utf-8")
    assert r"\begin{tabular}" in (tmp_path / "manuscript/participants.tex").read_text("utf-8")
    assert "<table" in (tmp_path / "manuscript/tables.html").read_text("utf-8")


def test_methods_follow_the_settings_that_were_used(tmp_path):
    head = HeadClassifier(layers=1, adjust="age")
    cross_evaluate(head, DATA, n_splits=3, n_repeats=2, n_rounds=123, random_state=77).save(
        tmp_path
    )
    methods = (tmp_path / "methods.md").read_text("utf-8")
    assert all(fact in methods for fact in ("3 folds", "123", "77", "age"))


def test_a_character_that_the_usual_font_lacks_is_drawn_in_another(recwarn):
    script_a = "\N{MATHEMATICAL SCRIPT CAPITAL A}"  # In the STIX fonts, which matplotlib ships.
    table = pd.DataFrame({"model": [script_a], "auroc": 0.7, "auroc_low": 0.6, "auroc_high": 0.8})
    ax = plot_forest(table, ax=Figure().add_subplot())
    ax.figure.savefig(io.BytesIO())
    assert len(ax.get_yticklabels()[0].get_fontfamily()) == 2
    assert not recwarn
