"""`transfer_study`: every experiment, for each head and target."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import pandas as pd

from pdembed.embeddings import Embeddings
from pdembed.embeddings.tables import require_columns
from pdembed.errors import PdembedError, listing
from pdembed.evaluation import manuscript
from pdembed.evaluation.result import USUAL_PREVALENCES, predictive_values
from pdembed.heads import HeadClassifier, PaperHeadClassifier
from pdembed.heads.estimator import as_head
from pdembed.options import as_list, check_count, check_number, check_share
from pdembed.progress import progress_bar
from pdembed.report.text import rows_with
from pdembed.studies.auditing.shortcuts import shortcut_checks
from pdembed.studies.crossing import require_embeddings
from pdembed.studies.transfer import across, baselines, calibration, operating
from pdembed.studies.transfer.hypotheses import hypothesis_tests
from pdembed.studies.transfer.methods import methods_of
from pdembed.studies.transfer.plans import CALIBRATED, POOLED, WITHIN, Target
from pdembed.studies.transfer.result import Key, TransferStudy
from pdembed.studies.transfer.setup import SEEDS, Setup, in_fixed_order, usual_protocol
from pdembed.studies.transfer.sources import source_comparison

Experiment = tuple[str, Callable[[], pd.DataFrame]]


def transfer_study(
    data: Embeddings,
    target: str | Sequence[str] | None = None,
    *,
    head: Any = None,
    protocol: str | None = None,
    n_splits: int = 5,
    fold_repeats: int | None = None,
    fraction: float = 0.1,
    n_draws: int = 3,
    n_speakers: int | None = None,
    n_repeats: int | None = None,
    by: str = "sex",
    over: str | Sequence[str] | None = None,
    prevalence: float | None = None,
    min_sensitivity: float = 0.6,
    min_specificity: float = 0.5,
    seeds: Sequence[int] = SEEDS,
    random_state: int = 1337,
    n_jobs: int | None = None,
    progress: bool = True,
) -> TransferStudy:
    """Carry a model from some corpora to another, and measure what a few labelled speakers add.

    It runs the experiments of Ganatra (2026), with intervals, baselines and checks for shortcuts.
    A part that the data cannot give is NaN in its table, with the reason in ``note``.

    Parameters
    ----------
    data : Embeddings
        Two or more labelled corpora.
    target : str or list of str, optional
        The corpus to transfer to; all others are its sources. By default, each in turn.
    head : head or scikit-learn classifier, or a list or dict of them, optional
        By default the paper's recipe beside `HeadClassifier`. The findings are about the last. An
        outcome of several classes, or a number, gives no tables about thresholds.
    protocol : {"folds", "split"}, optional
        ``"folds"`` scores every speaker of the target, with whole sources, and with draws, audio
        and thresholds from the other folds. ``"split"`` is the paper's single 70/15/15 split. The
        default is folds, unless a target's manifest has a ``split`` column.
    n_splits, fold_repeats : int
        The folds, and how often they are dealt: by default up to 12 times, for a small corpus.
    fraction, n_draws, n_speakers
        The labelled speakers who are added, as in `calibration_draws`.
    n_repeats : int, optional
        Draws behind each point of the exposure curve: by default 20; 10 for a large target or
        several; and the least possible for a head that has seeds.
    by : str
        The column whose groups are compared for missed patients, and get the fair threshold.
    over : str or list of str, optional
        The columns to which the voice should add something. By default, age and sex.
    prevalence : float, optional
        The share of patients at which to give predictive values.
    min_sensitivity, min_specificity : float
        The constraints on the fair threshold.
    seeds : list of int
        For a head with a ``random_state``.
    random_state : int
        Seeds the folds or the split, the draws and the intervals.
    n_jobs : int, optional
        Fits that run at once, through joblib, and so on Dask too.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    TransferStudy
        With ``.findings``, ``.tables``, ``.predictions``, plots and ``.save(folder)``.

    Raises
    ------
    PdembedError
        If the target is unknown or there is no other labelled corpus.
    LeakError
        If a ``split`` column puts a speaker in two parts, or two corpora hold the same people.
    """
    require_embeddings(data)
    require_columns(data.meta, [by, *([] if over is None else as_list(over))])
    limits = {"min_sensitivity": min_sensitivity, "min_specificity": min_specificity}
    for name, share in limits.items():
        check_share(name, share)
    if n_repeats is not None:
        check_count("n_repeats", n_repeats)
    if prevalence is not None:
        check_number("prevalence", prevalence, 1e-9, 1)
    protocol = (
        usual_protocol(data, None if target is None else as_list(target))
        if protocol is None
        else protocol
    )
    options: dict[str, Any] = {
        "protocol": protocol,
        "n_splits": n_splits,
        "fold_repeats": fold_repeats,
        "by": by,
    }
    options |= {
        "fraction": fraction,
        "n_draws": n_draws,
        "n_speakers": n_speakers,
        "seeds": seeds,
        "random_state": random_state,
    }
    data = in_fixed_order(data)
    setups = {
        name: Setup(data, own, n_jobs=n_jobs, **options) for name, own in _named(head, data).items()
    }
    main = list(setups.values())[-1]
    targets = main.checked(main.corpora if target is None else target)
    if len(main.corpora) < 2 or not targets:
        raise PdembedError(
            "A transfer study needs a target and another labelled corpus, but the data has only "
            f"{listing(main.corpora)}. Within one corpus, use cross_evaluate, or the command "
            "pdembed evaluate."
        )
    if len({setup.outcome for setup in setups.values()}) > 1:
        raise PdembedError("The heads of one study must predict the same outcome.")
    jobs = [
        (name, *experiment)
        for name, setup in setups.items()
        for experiment in _experiments(
            setup, targets, n_repeats, over, limits, with_layers=setup is main
        )
    ]
    parts = defaultdict(list)
    for name, table, run in progress_bar(progress, iterable=jobs, desc="Study", unit="table"):
        parts[table].append(frame := run())
        frame.insert(0, "head", name)
    tables = {
        "corpora": across.corpus_summary(main),
        "speakers": across.speaker_table(main, targets),
    }
    if data.meta["label"].notna().any():
        tables["shortcuts"] = shortcut_checks(data, random_state=random_state)
    tables |= {
        name: pd.concat([frame for frame in own if len(frame)] or own, ignore_index=True)
        for name, own in parts.items()
    }
    tables["participants"] = manuscript.participants(data, main.outcome)
    if main.outcome.kind == "two":
        tables["predictive_values"] = _predictive_values(tables["calibration"], prevalence)
    settings = {
        "backbone": data.backbone or "none: wrapped arrays",
        "targets": listing(targets, len(targets)),
        **{f"head '{name}'": " ".join(repr(setup.head).split()) for name, setup in setups.items()},
        **options,
        **limits,
        "prevalence": prevalence,
        "n_repeats": n_repeats,
        "bootstrap rounds": main.bootstrap.n_rounds,
        **{
            f"recipe of {corpus}": data.recipes[corpus]
            for corpus in main.corpora
            if corpus in data.recipes
        },
    }
    scores = {
        Key(name, corpus, model): scored
        for name, setup in setups.items()
        for corpus in targets
        for model, scored in _scores(Target.of(setup, corpus)).items()
        if len(scored)
    }
    return TransferStudy(
        tables,
        targets,
        list(setups),
        {name: value for name, value in settings.items() if value is not None},
        [
            f"Only the audio was used of {n:,} clips without a {main.outcome.column}."
            for n in [(~main.known).sum()]
            if n
        ],
        main.outcome,
        scores,
        {corpus: data.meta[main.tested(corpus)] for corpus in targets},
        {corpus: Target.of(main, corpus).groups for corpus in targets},
        methods_of(list(setups.values()), targets, tables),
    )


def _experiments(
    setup: Setup,
    targets: list[str],
    n_repeats: int | None,
    over: Any,
    limits: dict[str, Any],
    *,
    with_layers: bool,
) -> Iterator[Experiment]:
    two = setup.outcome.kind == "two"
    yield "within", partial(across.within_corpus, setup)
    yield "zero_shot", partial(across.zero_shot_matrix, setup)
    for target in targets:
        thresholds = cache(partial(operating.fair_thresholds, **limits))
        functions: dict[str, Callable[..., pd.DataFrame]] = {
            "pooled": calibration.pooled_transfer,
            "calibration": calibration.calibrated_transfer,
            "tasks": operating.task_breakdown,
        }
        if two:
            functions |= {
                "thresholds": thresholds,
                "sweeps": operating.threshold_sweeps,
                "routing": operating.forced_routing,
                "head_sensitivity": operating.head_sensitivity,
                "histograms": operating.score_histograms,
            }
        usual = calibration.usual_repeats(Target.of(setup, target), one_of_several=len(targets) > 1)
        functions |= {
            "hypotheses": lambda own, name, made=thresholds: hypothesis_tests(
                own, name, made(own, name) if two else None
            ),
            "exposure": partial(
                calibration.exposure_curve, n_repeats=usual if n_repeats is None else n_repeats
            ),
            "baselines": baselines.baseline_comparison,
            "added_value": partial(baselines.added_value_of, over=over),
            "sources": source_comparison,
        }
        yield from (
            (name, partial(function, setup, target)) for name, function in functions.items()
        )
    if with_layers and len(setup.data.layers) > 1 and "layers" in setup.head.get_params():
        yield "layers", partial(baselines.layer_curve, setup, targets)


def _scores(target: Target) -> dict[str, Any]:
    setup = target.setup
    single = {
        f"{name} only": across.from_one_source(setup, name, target.name)[1]
        for name in setup.sources(target.name)
    }
    return single | {name: own for name, own in target.scores.items() if name != CALIBRATED}


def _predictive_values(table: pd.DataFrame, prevalence: float | None) -> pd.DataFrame:
    rows = pd.concat(
        [rows_with(table, model=model) for model in (POOLED, CALIBRATED, WITHIN)]
    ).sort_index()
    labels = ["head", "target", "model"]
    values = [
        predictive_values(row, prevalence or USUAL_PREVALENCES) for row in rows.to_dict("records")
    ]
    return (
        pd.concat(values, keys=pd.MultiIndex.from_frame(rows[labels]))
        .reset_index(labels)
        .reset_index(drop=True)
    )


def _named(head: Any, data: Embeddings) -> dict[str, Any]:
    if head is None:
        if data.backbone and data.layers and (last := data.layers[-1]) < data.backbone.n_layers:
            head = {
                f"paper (layer {last})": PaperHeadClassifier(layers=last),
                "default": HeadClassifier(),
            }
        else:
            head = [PaperHeadClassifier(), HeadClassifier()]
    if isinstance(head, Mapping) and head:
        return {str(name): own for name, own in head.items()}
    names = {repr(PaperHeadClassifier()): "paper", repr(HeadClassifier()): "default"}
    heads = head if isinstance(head, list | tuple) and head else [head]
    return {names.get(repr(own), " ".join(repr(own).split())): as_head(own) for own in heads}
