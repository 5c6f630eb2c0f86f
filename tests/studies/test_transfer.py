import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

import pdembed
from pdembed import (
    HeadClassifier,
    LeakError,
    PaperHeadClassifier,
    PdembedError,
    calibration_draws,
    studies,
    transfer_study,
)
from tests.studies.voices import embedded, speakers

META = speakers(n=60)
DATA = embedded(META)


def run(data=DATA, target="a", **options):
    return transfer_study(
        data, target, **{"n_repeats": 2, "protocol": "split", "progress": False} | options
    )


def assert_same_tables(one, other):
    assert one.tables.keys() == other.tables.keys()
    for name, table in one.tables.items():
        pd.testing.assert_frame_equal(table, other.tables[name], atol=2e-4)


def people(data):
    return set(zip(data.meta["corpus"], data.meta["speaker"], strict=True))


@pytest.fixture(scope="module")
def study():
    return run()


@pytest.fixture(scope="module")
def quick():
    return run(head=HeadClassifier())


def test_table_5_equals_the_paper_done_by_hand(study):
    data = studies.Setup(DATA).data
    train, validation, test = data.split()
    sources, validation = train.exclude(corpus="a"), validation.exclude(corpus="a")
    test, draw = test.select(corpus="a"), calibration_draws(train.select(corpus="a"))[1]
    heads = []
    for seed in (1337, 2024, 7777):
        base = PaperHeadClassifier(seed).fit(sources, validation=validation)
        heads.append(
            PaperHeadClassifier(seed).fit(draw + sources, validation=validation, init=base)
        )
    scores = np.array([head.predict_proba(test)[:, 1] for head in heads])
    aurocs = [roc_auc_score(test.y, own) for own in scores]
    threshold = np.mean([head.threshold_ for head in heads])
    missed = (scores < threshold) & (test.y == 1)
    fnr = {sex: missed[:, (test.meta["sex"] == sex) & (test.y == 1)].mean() for sex in "FM"}
    row = study.tables["calibration"].query("head == 'paper' and model == 'draw 2'").iloc[0]
    columns = ["auroc", "auroc_min", "auroc_max", "threshold", "false_negatives", "fnr_difference"]
    assert row[columns].tolist() == pytest.approx(
        [
            np.mean(aurocs),
            min(aurocs),
            max(aurocs),
            threshold,
            missed.sum() / 3,
            fnr["F"] - fnr["M"],
        ]
    )
    assert row["target_data"] == "4 labelled speakers"
    listed = study.tables["speakers"].query("draw == 2")
    assert set(zip(listed["corpus"], listed["speaker"], strict=True)) == people(draw)


def test_the_predictions_give_back_the_tables(study):
    def auroc(**keys):
        own = study.predictions.query(
            " and ".join(f"{key} == {value!r}" for key, value in keys.items())
        )
        seeds = own.groupby("seed", dropna=False)
        return pytest.approx(np.mean([roc_auc_score(s["label"], s["score"]) for _, s in seeds]))

    for row in study.tables["zero_shot"].query("target == 'a'").itertuples():
        assert row.auroc == auroc(head=row.head, model=f"{row.source} only")
    for row in study.tables["tasks"].itertuples():
        assert row.auroc == auroc(head=row.head, model=row.model, task=row.task)
    ranges = study.tables["within"].groupby("head")["auroc_min"].count()
    assert ranges.to_dict() == {"default": 0, "paper": 3}


def test_no_test_speaker_reaches_any_fit_and_zero_shot_uses_nothing():
    fits = []

    class Spy(HeadClassifier):
        def fit(self, X, y=None, *, validation=None, adapt=None, init=None):
            held = validation[0] if isinstance(validation, tuple) else validation
            fits.append([people(own) if own else set() for own in (X, held, adapt)])
            return super().fit(X, y, validation=validation, adapt=adapt, init=init)

    run(head=Spy())
    train, validation, _ = map(people, DATA.split())
    assert all(
        used <= train and held <= validation and heard <= train for used, held, heard in fits
    )
    fits.clear()
    studies.pooled_transfer(studies.Setup(DATA, Spy(), protocol="split"), "a")
    assert {corpus for fit in fits for own in fit for corpus, _ in own} == {"b", "c"}


def test_changing_the_test_speakers_changes_no_model_and_no_threshold(study):
    test = sorted(people(DATA.split()[2]))
    changed = pd.MultiIndex.from_frame(META[["corpus", "speaker"]]).isin(test[1:])
    X = np.stack([DATA.features(0), DATA.features(1)], axis=1)
    X[changed] = 5 * X[changed][::-1] + 3
    other = run(pdembed.Embeddings.from_arrays(X, META.assign(age=META["age"] + 9 * changed)))
    before, after = (own.predictions.query(f"speaker == {test[0][1]!r}") for own in (study, other))
    assert len(before)
    np.testing.assert_array_equal(before[["score", "threshold"]], after[["score", "threshold"]])
    honest = study.tables["thresholds"]["rule"].isin(["Youden", "fair"])
    before, after = (own.tables["thresholds"]["threshold"] for own in (study, other))
    assert before[honest].equals(after[honest])
    assert not before[~honest].equals(after[~honest])
    pd.testing.assert_frame_equal(study.tables["layers"], other.tables["layers"])


def test_the_same_seed_gives_the_same_tables_whatever_the_order_of_rows(study):
    assert_same_tables(study, run(DATA[np.random.default_rng(0).permutation(len(DATA))]))


def test_a_corpus_keeps_its_split_and_results_whichever_others_are_loaded(quick):
    alone = studies.within_corpus(studies.Setup(DATA.select(corpus="a"), protocol="split"))
    pd.testing.assert_frame_equal(alone, quick.tables["within"][:1].drop(columns="head"))


def test_worker_processes_and_dask_give_the_same_tables(quick):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(**options), parallel_config("dask"):
        assert_same_tables(quick, run(head=HeadClassifier(), n_jobs=2))


def test_a_declared_split_is_honoured_and_checked():
    number = META["speaker"].str[1:].astype(int)
    meta = META.assign(split=np.where(number < 20, "test", "train"))
    result = run(embedded(meta), head=HeadClassifier(), protocol=None)
    assert set(result.predictions["speaker"]) == {f"s{n}" for n in range(20)}
    assert result.tables["calibration"]["threshold"].eq(0.5).all()
    fair = result.tables["thresholds"].query("rule == 'fair'")
    assert fair["threshold"].isna().all()
    assert fair["note"].str.contains("validation speakers, there are no speakers").all()
    meta.loc[0, "split"] = "train"
    with pytest.raises(LeakError, match="s0"):
        run(DATA.assign(split=meta["split"]))


def test_the_exposure_curve_has_the_papers_steps_nested_draws_and_a_band():
    setup = studies.Setup(embedded(speakers("ab", 200)), protocol="split")
    curve = studies.exposure_curve(setup, "a", n_repeats=3)
    assert curve["speakers"].tolist() == [0, 6, 14, 20, 28, 34, 140]
    assert curve["draws"].tolist() == [0, 3, 3, 3, 3, 3, 1]
    assert (curve["auroc_min"] < curve["auroc_max"])[1:-1].all()
    (small,), (large,) = (setup.draws("a", n_speakers=n, repeat=2) for n in (6, 14))
    assert large[small].all()


def test_forced_routes_and_head_sensitivity_agree(study):
    routes = (
        study.tables["routing"].set_index(["route", "tasks", "head", "model"])["auroc"].sort_index()
    )
    for kind in ("vowel", "other"):
        np.testing.assert_allclose(routes["own"][kind], routes[kind][kind])
    found = study.tables["head_sensitivity"].set_index(["tasks", "head", "model"]).sort_index()
    np.testing.assert_allclose(found["head_sensitivity"], routes["vowel"] - routes["other"])
    assert found["head_sensitivity"].abs().max() > 0


def verdicts(data, head):
    setup = studies.Setup(data, head, n_speakers=40, fold_repeats=1)
    table = studies.hypothesis_tests(setup, "a", studies.fair_thresholds(setup, "a"))
    return table.set_index("hypothesis")


def test_hypotheses_are_supported_only_where_there_is_an_effect():
    meta = speakers("ab", 300)
    shifted = verdicts(embedded(meta, 1.5, shared=False), HeadClassifier())
    assert shifted["verdict"].tolist()[:2] == ["supported", "supported"]
    assert set(verdicts(embedded(meta, 0), HeadClassifier())["verdict"]) == {"unclear"}


def test_learning_only_the_task_does_not_support_a_hypothesis():
    meta = speakers("ab", 400, ("vowel", "read"))
    rare = (np.random.default_rng(0).random(len(meta)) < 0.85) & (meta["corpus"] == "a")
    data = embedded(meta[~(rare & ((meta["task"] == "read") == meta["label"]))], signal=0)
    h1 = verdicts(data, HeadClassifier(balance=False)).loc["H1"]
    assert h1["effect_low"] > 0
    assert h1["verdict"] == "unclear"


NUMBER, TARGET = META["speaker"].str[1:].astype(int), META["corpus"] == "a"
AWKWARD = {
    "vowel-only sources": (
        META[TARGET | (META["task"] == "vowel")],
        "zero_shot",
        "head for vowels",
    ),
    "no sex or age": (META.drop(columns=["sex", "age"]), "thresholds", "no speaker's sex is known"),
    "no female patient": (
        META[(META["sex"] == "M") | (META["label"] == 0)],
        "calibration",
        "no female patient",
    ),
    "four patients": (
        META[~TARGET | (META["label"] == 0) | (NUMBER < 8)],
        "calibration",
        "Only 2 of 3 draws",
    ),
    "only patients": (META[~TARGET | (META["label"] == 1)], "calibration", "No draw"),
    "only controls as sources": (META[TARGET | (META["label"] == 0)], "pooled", "No model"),
    "all validation": (
        META.assign(split=np.where(TARGET, "validation", "train")),
        "tasks",
        "no clips to score",
    ),
    "two speakers": (META[~TARGET | (NUMBER < 2)], "within", "no clips to score"),
    "some unlabelled": (
        META.assign(label=META["label"].mask((NUMBER > 40) | (META["corpus"] == "c"))),
        "baselines",
        "No MFCC",
    ),
}


@pytest.mark.parametrize("protocol", ["split", "folds"])
@pytest.mark.parametrize(("meta", "table", "words"), AWKWARD.values(), ids=AWKWARD)
def test_awkward_data_gives_the_rest_with_each_gap_explained(meta, table, words, protocol):
    result = run(
        embedded(meta),
        head=HeadClassifier(),
        protocol=protocol,
        n_splits=2,
        fold_repeats=1,
        n_repeats=1,
    )
    if protocol == "split":
        assert result.tables[table]["note"].str.contains(words).any()
    assert "nan" not in repr(result)
    assert result._report().sections
    for name, own in result.tables.items():
        values = own.filter(
            regex="^(auroc|fnr_difference|threshold|head_sensitivity|gain|model_lead)$"
        )
        if "note" in own:
            assert own.loc[values.isna().any(axis=1), "note"].ne("").all(), name
    assert not any("n/a" in line or "nan" in line for line in result.findings)
    for name in dir(result):
        if name.startswith("plot_"):
            ax = Figure().add_subplot()
            assert getattr(result, name)(ax=ax) is ax
            assert ax.has_data() or ax.texts


def test_the_report_holds_findings_tables_figures_and_the_notice(tmp_path):
    name = "=<i>$x^{$/.."
    result = run(embedded(META.replace({"corpus": {"a": name}})), name, head=HeadClassifier())
    page = result.save(tmp_path).read_text(encoding="utf-8")
    assert "<i>" not in page + result._repr_html_()
    order = [
        'id="findings"',
        "<img",
        "<table",
        "Whom does it miss?</h2>",
        "NHSJS",
        "For research only",
    ]
    assert sorted(order, key=page.index) == order
    assert "http" not in page.replace("data:image", "").split("base64")[0]
    figures = {suffix: len(list(tmp_path.glob(f"figures/*.{suffix}"))) for suffix in ("png", "pdf")}
    assert figures == dict.fromkeys(figures, page.count("<img"))
    tables = {path.stem: pd.read_csv(path) for path in tmp_path.glob("tables/*.csv")}
    assert tables.keys() > {*result.tables, "predictions", "headline"}
    assert set(tables["predictions"]["corpus"]) == {f"'{name}"}


def test_each_corpus_is_the_target_in_turn(quick):
    result = run(target=None, head={"mine": HeadClassifier()})
    assert (result.targets, result.heads) == (["a", "b", "c"], ["mine"])
    assert (
        result.tables["calibration"]
        .query("target == 'a'")["auroc"]
        .equals(quick.tables["calibration"]["auroc"])
    )
    with pytest.raises(PdembedError, match="'a', 'b', 'c'"):
        result.plot_exposure()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "A"}, "corpora are 'a', 'b', 'c'"),
        ({"data": DATA.select(corpus="a")}, "cross_evaluate"),
        ({"head": HeadClassifier}, "not a head"),
        ({"head": HeadClassifier(layers=7)}, "layer 7"),
        ({"fraction": 10}, "fraction=10 must lie between 0 and 1"),
        ({"seeds": 3}, "list of whole numbers"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(PdembedError, match=words):
        run(**options)


def test_real_recordings(real_embeddings):
    result = run(real_embeddings.select(task="vowel"), "svd", head=HeadClassifier())
    auroc = result.tables["calibration"].set_index("model")["auroc"]
    baselines = result.tables["baselines"].set_index("baseline")["auroc"]
    assert auroc["mean of draws"] > 0.8
    assert baselines["age alone"] > 0.85
    assert baselines["MFCC + draws"] > 0.6
    assert result.tables["layers"]["layer"].nunique() == 13
    assert "Age alone has an AUROC of 0.9" in result.findings[0]
