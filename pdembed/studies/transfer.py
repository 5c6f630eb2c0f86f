"""`transfer_study`: every experiment, for each head and target."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd
from joblib import Parallel, delayed

from pdembed.embeddings import Embeddings
from pdembed.errors import PdembedError, listing
from pdembed.heads import Head, HeadClassifier, PaperHeadClassifier
from pdembed.options import check_n_jobs
from pdembed.progress import progress_bar
from pdembed.studies import across, baselines, calibration, models, operating
from pdembed.studies.hypotheses import hypothesis_tests
from pdembed.studies.scoring import labelled, require_head
from pdembed.studies.setup import SEEDS, Setup
from pdembed.studies.shortcuts import shortcut_checks
from pdembed.studies.study import Key, Scores, TransferStudy

Heads = Head | Sequence[Head] | Mapping[str, Head] | None
# A head's name, with some of its tables and scores.
Part = tuple[str, dict[str, pd.DataFrame], Scores]


def transfer_study(
    data: Embeddings,
    target: str | Sequence[str] | None = None,
    *,
    head: Heads = None,
    fraction: float = 0.1,
    n_draws: int = 3,
    n_speakers: int | None = None,
    n_repeats: int | None = None,
    min_sensitivity: float = 0.6,
    min_specificity: float = 0.5,
    seeds: Sequence[int] = SEEDS,
    random_state: int = 1337,
    n_jobs: int | None = None,
    progress: bool = True,
) -> TransferStudy:
    """Run every experiment of the calibration paper, with intervals, baselines and shortcuts.

    A part that the data cannot give is NaN in its table, with the reason in ``note``.

    Parameters
    ----------
    data : Embeddings
        Two or more labelled corpora.
    target : str or list of str, optional
        The corpus to transfer to; all others are its sources. By default, each in turn.
    head : Head, or a list or dict of heads, optional
        By default the paper's recipe beside `HeadClassifier`. The last head also gives the
        layer-by-layer curve and the findings beyond the paper's hypotheses.
    fraction, n_draws, n_speakers
        The calibration draws, as in `calibration_draws`.
    n_repeats : int, optional
        Draws behind each point of the exposure curve: by default 20 with one target, 10 with
        several, and the paper's 1 for a head that is already fitted once per seed.
    min_sensitivity, min_specificity : float
        The constraints on the fair threshold.
    seeds : list of int
        A head with a ``random_state`` is fitted once per seed; any other, once.
    random_state : int
        Seeds the split, the draws and the intervals.
    n_jobs : int, optional
        Parts of the study (a head on a target) run at once, through joblib, and so on Dask too.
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
        If a ``split`` column puts a speaker in two parts.
    """
    labelled(data)
    check_n_jobs(n_jobs)
    options: dict[str, Any] = {"fraction": fraction, "n_draws": n_draws, "n_speakers": n_speakers}
    options |= {"seeds": seeds, "random_state": random_state}
    setups = {name: Setup(data, own, **options) for name, own in _named(head, data).items()}
    main_name, main = list(setups.items())[-1]
    targets = main.checked(main.corpora if target is None else target)
    if len(main.corpora) < 2 or not targets:
        raise PdembedError(
            f"A transfer study needs a target and another labelled corpus, but the data has only "
            f"{listing(main.corpora)}. Within one corpus, use cross_evaluate."
        )
    limits = {"min_sensitivity": min_sensitivity, "min_specificity": min_specificity}
    # Several targets multiply the fits, so each gets half of the usual draws.
    draws = calibration.N_REPEATS // (2 if len(targets) > 1 else 1)
    usual = {name: 1 if setup.seeded else draws for name, setup in setups.items()}
    repeats = usual if n_repeats is None else dict.fromkeys(setups, n_repeats)
    tables = {
        "corpora": across.corpus_summary(main),
        "speakers": across.speaker_table(main, targets),
    }
    tables["shortcuts"] = shortcut_checks(main.data, random_state=random_state)

    jobs: list[Callable[[], Part]] = []
    for name, setup in setups.items():
        jobs.append(partial(_between_corpora, name, setup, targets))
        for corpus in targets:
            jobs.append(partial(_on_target, name, setup, corpus, limits))
            curve = partial(calibration.exposure_curve, setup, corpus, n_repeats=repeats[name])
            jobs.append(partial(_one_table, name, "exposure", curve))
    if len(data.layers) > 1 and "layers" in main.head.get_params():
        jobs.append(
            partial(_one_table, main_name, "layers", partial(baselines.layer_curve, main, targets))
        )
    parts = defaultdict(list)
    scores: Scores = {}
    # In one process the jobs share their setup's fits; each worker makes those that it needs.
    results = Parallel(n_jobs, return_as="generator")(delayed(job)() for job in jobs)
    for name, frames, own_scores in progress_bar(
        progress, iterable=results, total=len(jobs), desc="Study", unit="part"
    ):
        scores |= {key: value for key, value in own_scores.items() if len(value[1].y)}
        for table, frame in frames.items():
            frame.insert(0, "head", name)
            parts[table].append(frame)
    for table, own in parts.items():
        tables[table] = pd.concat([frame for frame in own if len(frame)] or own, ignore_index=True)

    settings = {
        "backbone": data.backbone or "none: wrapped arrays",
        "targets": listing(targets, len(targets)),
        **{f"head '{name}'": _described(setup.head) for name, setup in setups.items()},
        **options,
        **limits,
        "n_repeats": listing(f"{n} for {name}" for name, n in repeats.items()),
        "bootstrap rounds": main.bootstrap.n_rounds,
        **{
            f"recipe of {corpus}": data.recipes[corpus]
            for corpus in main.corpora
            if corpus in data.recipes
        },
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    clips = {corpus: main.data.meta[main.rows("test", corpus)] for corpus in targets}
    return TransferStudy(tables, targets, list(setups), settings, scores, clips)


def _between_corpora(head: str, setup: Setup, targets: list[str]) -> Part:
    tables = {"within": across.within_corpus(setup), "zero_shot": across.zero_shot_matrix(setup)}
    scores: Scores = {}
    for target in targets:
        for source in setup.corpora:
            (fit,) = setup.fit([models.plan_on(setup, source)])
            key = Key(head, target, models.WITHIN if source == target else f"{source} only")
            scores[key] = setup.seeds, setup.scored(fit, setup.rows("test", target))
    return head, tables, scores


def _on_target(head: str, setup: Setup, target: str, limits: dict[str, float]) -> Part:
    tables = {
        "pooled": calibration.pooled_transfer(setup, target),
        "calibration": calibration.calibrated_transfer(setup, target),
        "thresholds": operating.fair_thresholds(setup, target, **limits),
        "sweeps": operating.threshold_sweeps(setup, target),
        "tasks": operating.task_breakdown(setup, target),
        "routing": operating.forced_routing(setup, target),
        "head_sensitivity": operating.head_sensitivity(setup, target),
        "histograms": operating.score_histograms(setup, target),
        "baselines": baselines.baseline_comparison(setup, target),
    }
    tables["hypotheses"] = hypothesis_tests(setup, target, tables["thresholds"])
    scores = {
        Key(head, target, model): (setup.seeds, setup.scored(fit, setup.rows("test", target)))
        for model, fit in models.target_models(setup, target).items()
    }
    return head, tables, scores


def _one_table(head: str, name: str, experiment: Callable[[], pd.DataFrame]) -> Part:
    return head, {name: experiment()}, {}


def _named(head: Heads, data: Embeddings) -> dict[str, Head]:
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
    return {names.get(repr(own), " ".join(repr(own).split())): require_head(own) for own in heads}


def _described(head: Head) -> str:
    settings = (
        f"{name}={value!r}" for name, value in head.get_params().items() if name != "random_state"
    )
    return f"{type(head).__name__}({', '.join(settings)})"
