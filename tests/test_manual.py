"""Runs every snippet of the manual and the README, and every example, as a user would."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import pdembed

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture
def workspace(tmp_path, real_data, real_cache, monkeypatch):
    """The folder that the manual assumes, in which fetching Ah gives the local copy."""
    (tmp_path / "corpora").symlink_to(real_data)
    shutil.copy(real_cache, tmp_path / "voices.h5")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(pdembed, "fetch", lambda *args, **kwargs: tmp_path / "corpora/ah")
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_snippets_run(page, workspace):
    names = {"__name__": "__main__"}
    for language, code in blocks(page):
        if language == "sh":
            run = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert run.returncode == 0, run.stderr
        else:
            exec(compile(code, page.name, "exec"), names)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_examples_print_an_auroc(script, workspace, monkeypatch, capsys):
    arguments = ["voices.h5", "svd"] if "CACHE" in script.read_text() else ["corpora/ah"]
    monkeypatch.setattr(sys, "argv", [script.name, *arguments])
    runpy.run_path(str(script), run_name="__main__")
    assert re.search(r"AUROC.* 0\.\d\d", capsys.readouterr().out)


def test_the_notebook_runs_without_a_stray_message(workspace, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(ROOT / "examples/ah.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    messages = "".join(output.text for output in outputs if output.get("name") == "stderr")
    counts, share = (line for line in messages.splitlines() if line and "%|" not in line)
    assert (counts, share[:14]) == ("81 files: 81 already in the cache.", "The clips hold")
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert (workspace / "results/report.html").exists()


def test_the_api_page_lists_every_public_name():
    listed = re.findall(r"^::: pdembed\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.M)
    assert set(pdembed.__all__) <= set(listed)
