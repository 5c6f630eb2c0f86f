"""`transfer_study`: every experiment, for each head and target."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from pdembed.embeddings import Embeddings
from pdembed.errors import PdembedError, listing
from pdembed.heads import Head, HeadClassifier, PaperHeadClassifier
from pdembed.progress import progress_bar
from pdembed.studies import across, baselines, calibration, operating
from pdembed.studies.hypotheses import hypothesis_tests
from pdembed.studies.scoring import labelled, require_head
from pdembed.studies.setup import SEEDS, Setup
from pdembed.studies.shortcuts import shortcut_checks
from pdembed.studies.study import TransferStudy, scores_of

Heads = Head | Sequence[Head] | Mapping[str, Head] | None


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
        Draws behind each point of the exposure curve: by default 20, or 1 for a seeded head.
    min_sensitivity, min_specificity : float
        The constraints on the fair threshold.
    seeds : list of int
        A head with a ``random_state`` is fitted once per seed; any other, once.
    random_state : int
        Seeds the split, the draws and the intervals.
    n_jobs : int, optional
        Fits run at once, through joblib, and so on any of its backends.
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
    options: dict[str, Any] = {"fraction": fraction, "n_draws": n_draws, "n_speakers": n_speakers}
    options |= {"seeds": seeds, "random_state": random_state}
    setups = {
        name: Setup(data, own, **options, n_jobs=n_jobs) for name, own in _named(head, data).items()
    }
    main_name, main = list(setups.items())[-1]
    targets = main.checked(main.corpora if target is None else target)
    if len(main.corpora) < 2 or not targets:
        raise PdembedError(
            f"A transfer study needs a target and another labelled corpus, but the data has only "
            f"{listing(main.corpora)}. Within one corpus, use cross_evaluate."
        )
    limits = {"min_sensitivity": min_sensitivity, "min_specificity": min_specificity}
    tables = {
        "corpora": across.corpus_summary(main),
        "speakers": across.speaker_table(main, targets),
    }
    tables["shortcuts"] = shortcut_checks(main.data, random_state=random_state)

    steps: list[tuple[str, str, Callable[[], pd.DataFrame]]] = []
    for name, setup in setups.items():
        steps.append((name, "within", partial(across.within_corpus, setup)))
        steps.append((name, "zero_shot", partial(across.zero_shot_matrix, setup)))
        for corpus in targets:
            for table, experiment in _experiments(n_repeats, limits).items():
                steps.append((name, table, partial(experiment, setup, corpus)))
    if len(data.layers) > 1 and "layers" in main.head.get_params():
        steps.append((main_name, "layers", partial(baselines.layer_curve, main, targets)))
    parts = defaultdict(list)
    for name, table, step in progress_bar(progress, iterable=steps, desc="Study", unit="step"):
        frame = step()
        frame.insert(0, "head", name)
        parts[table].append(frame)
        if table == "thresholds":
            tests = hypothesis_tests(setups[name], frame["target"].iloc[0], frame)
            tests.insert(0, "head", name)
            parts["hypotheses"].append(tests)
    for table, frames in parts.items():
        tables[table] = pd.concat(
            [frame for frame in frames if len(frame)] or frames, ignore_index=True
        )

    settings = {
        "backbone": data.backbone or "none: wrapped arrays",
        "targets": listing(targets, len(targets)),
        **{f"head '{name}'": _described(setup.head) for name, setup in setups.items()},
        **options,
        **limits,
        "n_repeats": n_repeats,
        "bootstrap rounds": main.bootstrap.n_rounds,
        **{
            f"recipe of {corpus}": data.recipes[corpus]
            for corpus in main.corpora
            if corpus in data.recipes
        },
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    clips = {corpus: main.data.meta[main.rows("test", corpus)] for corpus in targets}
    return TransferStudy(tables, targets, list(setups), settings, scores_of(setups, targets), clips)


def _experiments(
    n_repeats: int | None, limits: dict[str, float]
) -> dict[str, Callable[[Setup, str], pd.DataFrame]]:
    return {
        "pooled": calibration.pooled_transfer,
        "calibration": calibration.calibrated_transfer,
        "thresholds": partial(operating.fair_thresholds, **limits),
        "sweeps": operating.threshold_sweeps,
        "tasks": operating.task_breakdown,
        "routing": operating.forced_routing,
        "head_sensitivity": operating.head_sensitivity,
        "histograms": operating.score_histograms,
        "baselines": baselines.baseline_comparison,
        "exposure": partial(calibration.exposure_curve, n_repeats=n_repeats),
    }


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
