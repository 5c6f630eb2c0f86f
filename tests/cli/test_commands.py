import subprocess
import sys

import pandas as pd
import pytest

import pdembed
from pdembed.cli import main, models


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in this test's folder; return its exit code, output and messages."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        capsys.readouterr()
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return command


@pytest.fixture
def two_corpora(extract, write_corpus, tmp_path):
    return extract([write_corpus(tmp_path / name, 16, seed=ord(name)) for name in "ab"])


def test_help_imports_nothing_slow():
    script = (
        "import sys, pdembed.cli; pdembed.cli.build_parser().format_help(); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pandas", "torch"} & set(modules)


def test_extract_passes_its_options_on(run, manifest, tiny_backbone):
    table = pd.read_csv(manifest).rename(columns={"speaker": "Code"})
    table.assign(label=table["label"] + 1, sex=(table["sex"] == "M") * 1).to_csv(
        manifest, index=False
    )
    (manifest.parent / "p1/1.wav").write_text("not audio")
    reading = [
        "--columns",
        "speaker=Code",
        "--labels",
        "2=1,1=",
        "--sex",
        "0=F,1=M",
        "--corpus",
        "c",
    ]
    code, out, _ = run(
        "extract", manifest, "--backbone", tiny_backbone, "--layers", "0-1,3", *reading
    )
    data = pdembed.load("embeddings.h5")
    assert (code, data.layers) == (0, (0, 1, 3))
    assert data.summary().loc["c", ["patients", "unlabelled", "female"]].tolist() == [2, 2, 2]
    assert "p1/1.wav: " in out
    assert run("info", "embeddings.h5")[1].startswith(out)


@pytest.mark.parametrize("head", ["default", "paper"])
def test_train_then_predict(run, two_corpora, cache, tmp_path, head):
    assert run("train", cache, "--corpus", "a", "--head", head, "--layers", "2")[0] == 0
    model = pdembed.load_model("model.pdembed")
    train, validation, test = two_corpora.select(corpus="a").split()
    assert (model.layers_, model.seen(train + validation).all(), model.seen(test).any()) == (
        (2,),
        True,
        False,
    )
    code, out, err = run("predict", "model.pdembed", tmp_path / "b", "--out", "scores.csv")
    assert (code, len(out.splitlines())) == (0, 33)
    assert "never for diagnosis" in err
    expected = model.predict_proba(two_corpora.select(corpus="b"))[:, 1]
    assert pd.read_csv("scores.csv")["score"].tolist() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("flags", "most_cost", "robust"),
    [([], 1, True), ([], -1, False), (["--robust"], -1, True), (["--no-robust"], 1, False)],
)
def test_train_is_robust_if_that_costs_little(
    run, two_corpora, cache, monkeypatch, flags, most_cost, robust
):
    monkeypatch.setattr(models, "_MOST_COST", most_cost)
    run("train", cache, "--corpus", "a", *flags)
    assert pdembed.load_model("model.pdembed").robust == robust


def test_train_never_reads_the_labels_of_the_corpus_that_it_adapts_to(run, two_corpora, cache):
    assert run("train", cache, "--adapt", "b")[0] == 0
    model, target = pdembed.load_model("model.pdembed"), two_corpora.select(corpus="b")
    assert (model.adapted_on(target).all(), model.seen(target).any()) == (True, False)


@pytest.mark.parametrize(
    "arguments",
    [["study", "--target", "b"], ["audit"], ["adversarial", "--n-splits", "2", "--epochs", "2"]],
    ids=lambda arguments: arguments[0],
)
def test_studies_write_a_report(run, two_corpora, cache, tmp_path, arguments):
    code, out, _ = run(*arguments, cache, "--out", "new/folder")
    assert code == 0
    assert "AUROC" in out
    assert "diagnosis" in (tmp_path / "new/folder/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("evaluate --head svm --by age --prevalence 0.05", "5% were patients"),
        ("evaluate --outcome age", "rank correlation"),
        ("added-value --over age --adjust age", "Adding the voice to age"),
        ("reliability --between task", "ICC"),
        ("compare --other-head paper", "a minus b"),
        ("explain", "explain"),
        ("robustness --no-robust", "decisions"),
    ],
    ids=lambda text: text.split()[0],
)
def test_other_questions_end_in_a_report(run, two_corpora, cache, tmp_path, arguments, expected):
    command, *flags = arguments.split()
    code, out, _ = run(command, cache, *flags, "--corpus", "a", "--n-repeats", 1, "--out", "r")
    assert (code, (tmp_path / "r/report.html").exists()) == (0, True)
    assert expected in " ".join(out.split())


def test_a_report_is_saved_even_if_nobody_reads_the_output(two_corpora, cache, tmp_path):
    command = [sys.executable, "-m", "pdembed", "evaluate", cache, "--n-repeats", "1"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert (tmp_path / "evaluation/report.html").exists()


def test_another_tools_scores_are_judged_by_path(run, two_corpora, cache):
    table = two_corpora.meta.assign(score=0.2 + 0.6 * two_corpora.y)[["path", "score"]]
    table[::-1].to_csv("scores.csv", index=False, sep=";", decimal=",")
    assert "AUROC of 1.00" in run("evaluate", cache, "--scores", "scores.csv")[1]
    table.astype(object).replace(0.2, "#DIV/0!").to_csv("scores.csv", index=False)
    assert "not numbers: '#DIV/0!' for" in run("evaluate", cache, "--scores", "scores.csv")[2]


@pytest.mark.parametrize("victim", ["cache.h5", "a/manifest.csv", "a/p0/0.wav", "model.pdembed"])
def test_no_command_replaces_a_file_of_another_kind(run, two_corpora, tmp_path, victim):
    pdembed.HeadClassifier().fit(two_corpora).save("model.pdembed")
    before = (tmp_path / victim).read_bytes()
    for command in (
        ["predict", "model.pdembed", "a/p1/0.wav", "--task", "vowel", "--out"],
        ["acoustics", "cache.h5", "--out"],
        ["audit", "cache.h5", "--out"],
        ["extract", "b", "--cache"] if victim != "cache.h5" else ["clips", "cache.h5", "--out"],
        ["train", "cache.h5", "--out"]
        if victim != "model.pdembed"
        else ["merge", "cache.h5", "--into"],
    ):
        assert run(*command, victim)[0] == 1
    assert (tmp_path / victim).read_bytes() == before


def test_the_seed_of_the_adversarial_study_reaches_its_model(run, two_corpora, cache, tmp_path):
    run("adversarial", cache, "--n-splits", "2", "--epochs", "1", "--random-state", "5")
    assert "random_state=5" in (tmp_path / "adversarial/report.html").read_text("utf-8")


def test_the_demo_calls_its_results_synthetic(run, tiny_backbone, tmp_path):
    code, out, _ = run("demo", "--backbone", tiny_backbone)
    assert code == 0
    assert "These voices are synthetic" in out
    assert "synthetic" in (tmp_path / "pdembed-demo/report.html").read_text("utf-8")


def test_caches_are_merged_renamed_and_erased(run, two_corpora, cache):
    run("merge", cache, "--into", "copy.h5")
    run("rename-corpus", "copy.h5", "a", "c")
    assert (
        run("remove", "copy.h5", "--corpus", "c", "--speaker", "p1")[1]
        == "Erased p1 of c: 2 files.\n"
    )
    assert pdembed.load("copy.h5").summary()["clips"].to_dict() == {"b": 32, "c": 30}


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["extract", "nowhere"], "Give a corpus's folder or a manifest"),
        (["extract", "a/p0"], "list the recordings in a table"),
        (["extract", "a", "--cache", "a/manifest.csv"], "not a pdembed cache"),
        (["extract", "a", "--cache", "cache.h5", "--layers", "12"], "from 0 to 4"),
        (["extract", "a", "--cache", "cache.h5", "--corpus", "new"], "--corpus NAME"),
        (["extract", "a", "--cache", "cache.h5", "--device", "gpu"], "'cuda'"),
        (["info", "missing.h5"], "Make one with extract"),
        (["study", "a"], "extract makes one"),
        (["study", "cache.h5", "--target", "A"], "'a', 'b'"),
        (["study", "cache.h5", "--out", "cache.h5"], "Choose another --out"),
        (["train", "cache.h5", "--corpus", "c"], "'a', 'b'"),
        (["train", "cache.h5", "--out", "a"], "another"),
        (["predict", "cache.h5", "a/p0/0.wav"], "model"),
        (["predict", "model.pdembed", "a/p0/0.wav"], "--task TASK"),
    ],
)
def test_a_mistake_gets_one_line_of_advice(run, two_corpora, arguments, advice):
    pdembed.HeadClassifier().fit(two_corpora).save("model.pdembed")
    code, _, err = run(*arguments)
    assert (code, len(err.splitlines())) == (1, 1)
    assert advice in err
