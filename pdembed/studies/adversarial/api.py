"""`adversarial_study`: does hiding the corpus from a model help it to find the disease?"""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from sklearn.base import clone

from pdembed.adversarial import AdversarialHeadClassifier, SpectrogramClassifier
from pdembed.adversarial.base import AdversarialModel
from pdembed.adversarial.spectrogram import NETWORKS
from pdembed.embeddings import Embeddings
from pdembed.embeddings.speakers import speaker_names
from pdembed.embeddings.tables import matching_rows
from pdembed.errors import PdembedError, listing
from pdembed.evaluation import manuscript
from pdembed.evaluation.intervals import Bootstrap
from pdembed.heads import guards
from pdembed.heads.acquaintance import identities
from pdembed.options import as_list, check_count
from pdembed.report.text import count, joined
from pdembed.studies.adversarial.plans import LEFT_OUT, Run, plan
from pdembed.studies.adversarial.result import AdversarialStudy
from pdembed.studies.adversarial.tables import study_tables
from pdembed.studies.crossing import labelled
from pdembed.validation import Plan, Runner

PAPER_TASKS = {"vowel": "vowels", "ddk": "/pa-ta-ka/ (task ddk)"}
_OTHER_VOWEL = r"(?i)/?[eiou](?![a-z])"


def adversarial_study(
    data: Embeddings,
    *,
    head: str | AdversarialModel | None = None,
    tasks: str | Sequence[str] | None = None,
    pretrain: str | Embeddings | None = None,
    n_splits: int = 10,
    checkpoints: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
    random_state: int = 1337,
) -> AdversarialStudy:
    """Compare a domain-adversarial model with its plain twin, as Ibarra et al. (2023) do.

    For each task, speakers are scored out of fold by models trained within their corpus, on all
    corpora pooled, and on all corpora with the adversary. Then each corpus is left out entirely.
    The features are measured for how much corpus is left in them.

    Parameters
    ----------
    data : Embeddings
        Two or more corpora. With one, only the within-corpus part can run.
    head : str or estimator, optional
        By default `AdversarialHeadClassifier`, which takes seconds. ``"2d-cnn"``,
        ``"time-cnn-lstm"`` and ``"1d-cnn"`` are the paper's networks with its settings, which take
        hours. Pass an estimator, such as ``SpectrogramClassifier("2d-cnn", epochs=20)``, to
        change them. The twin is the same at ``strength=0``.
    tasks : str or list of str, optional
        By default the paper's: the vowel /a/ and ``"ddk"``; or every task, if there is neither.
        Naming ``"vowel"`` here takes all vowels.
    pretrain : str or Embeddings, optional
        Healthy and disordered voices, or the name of such a corpus in ``data``. Everything is
        then also run from a model pretrained on their vowels. Their speakers leave the study.
    n_splits : int
        Speaker-disjoint folds, stratified by corpus and class.
    checkpoints : str or Path, optional
        A folder that keeps each finished fit, so that the same call resumes where it stopped.
        A fit is reused only if its data and settings are the same.
    n_jobs : int, optional
        Fits run at once, through joblib.
    progress : bool
        Show a progress bar.
    random_state : int
        Seeds the folds, the intervals and the head, unless that has a seed of its own.

    Returns
    -------
    AdversarialStudy

    Raises
    ------
    PdembedError
        If no experiment has enough patients and controls, or a network cannot read the audio.
    """
    check_count("n_splits", n_splits, 2)
    check_count("random_state", random_state, 0)
    model = _estimator(head, random_state)
    data, notes = labelled(data)
    guards.refuse_parted_speakers(data)
    data, pretrain = _set_aside(data, pretrain, notes)
    folder = None if checkpoints is None else Path(checkpoints).expanduser()
    everyone = data if pretrain is None else data + pretrain
    runner = Runner(everyone, model, n_jobs=n_jobs, checkpoints=folder, progress=progress)
    twins = {"pooled": clone(model).set_params(strength=0.0), "adversarial": model}
    masks = {
        name: np.pad(rows, (0, len(everyone) - len(data)))
        for name, rows in _tasks(data, tasks, notes).items()
    }
    runs = []
    for task, rows in masks.items():
        own, gaps = plan(runner, task, rows, twins, n_splits, random_state)
        runs += own
        notes += gaps
    if not runs:
        raise PdembedError(
            " ".join(["The study needs two patients and two controls who did one task.", *notes])
        )
    studied = everyone[np.any([run.trial.rows for run in runs], axis=0)]
    if isinstance(model, SpectrogramClassifier):
        model.cache_segments(
            studied
        )  # A missing recording should stop the study now, not hours in.
    if pretrain is not None:
        runs += _pretrained(
            runner, runs, Plan(np.arange(len(everyone)) >= len(data), head=twins["pooled"]), notes
        )
    bootstrap = Bootstrap(random_state=random_state)
    tables = study_tables(runner, runs, masks, bootstrap) | {
        "participants": manuscript.participants(studied)
    }
    notes.append("Intervals cover the sampling of speakers, not the luck of the model's seed.")
    design = (
        f"Following Ibarra et al., 2023, the speakers of each task ({joined(list(masks))}) were "
        f"dealt once into {n_splits} folds, stratified by corpus and class (seed {random_state}). "
        "Each fold was scored by a model trained within its corpus, by one trained on all "
        "corpora, and by that model with an adversary. Then each corpus was left out of "
        "training. Metrics were computed within each corpus over all folds, and averaged over "
        "corpora."
    )
    last = max(runs, key=lambda run: run.training == "adversarial")
    methods = manuscript.methods(
        studied,
        runner.fit(last.trial.plans[:1])[0].models,
        design,
        manuscript.about_intervals(bootstrap),
    )
    options = {k: v for k, v in model.get_params().items() if k != "segment_folder"}
    settings = {
        "head": type(model).__name__,
        "options": listing((f"{name}={value!r}" for name, value in options.items()), len(options)),
        "backbone": "none" if "network" in options else data.backbone or "the user's own features",
        "folds": n_splits,
        "random_state": random_state,
    }
    return AdversarialStudy(tables, notes, settings, methods)


def _estimator(head: object, random_state: int) -> AdversarialModel:
    if head is None:
        head = AdversarialHeadClassifier(random_state=None)
    elif isinstance(head, str) and head in NETWORKS:
        head = SpectrogramClassifier(head, random_state=None)
    if not isinstance(head, AdversarialModel):
        raise PdembedError(
            f"head={head!r:.80} must be one of {listing(map(repr, NETWORKS))}, a "
            "SpectrogramClassifier or an AdversarialHeadClassifier (the default)."
        )
    if not head.strength:
        raise PdembedError(
            "A head of strength 0 is its own plain twin. Give it a strength above 0; the study "
            "makes the twin."
        )
    seed = random_state if head.random_state is None else head.random_state
    return clone(head).set_params(random_state=seed)


def _set_aside(
    data: Embeddings, pretrain: str | Embeddings | None, notes: list[str]
) -> tuple[Embeddings, Embeddings | None]:
    """Return the data without the pretraining speakers, and those speakers' vowels."""
    if pretrain is None:
        return data, None
    voices = data.select(corpus=pretrain) if isinstance(pretrain, str) else labelled(pretrain)[0]
    shared = np.isin(identities(data), identities(voices)).any(axis=0)
    shared = np.isin(data.groups, data.groups[shared])
    if shared.all():
        raise PdembedError("Every speaker is used for pretraining, so nobody is left to test on.")
    vowels = voices[(voices.meta["task"] == "vowel").to_numpy()]
    if len(set(vowels.y)) < 2:
        raise PdembedError("pretrain must hold vowels of both classes: healthy and disordered.")
    notes.append(
        f"Pretraining used the vowels of {count(len(speaker_names(vowels.meta)), 'speaker')} of "
        f"{listing(vowels.meta['corpus'].unique())}, who take no other part in the study."
    )
    return data[~shared], vowels


def _pretrained(runner: Runner, runs: list[Run], pretraining: Plan, notes: list[str]) -> list[Run]:
    """Repeat the runs from the pretrained model, for which a pretraining corpus is not new."""
    (start,), corpus = runner.fit([pretraining]), runner.data.meta["corpus"]
    kept, known = [], set()
    for run in runs:
        if run.test == LEFT_OUT and (
            heard := set(corpus[run.trial.rows]) & set(corpus[pretraining.train])
        ):
            known |= heard
        else:
            kept.append(run.starting_from(start))
    if known:
        notes.append(
            f"The pretrained models have heard other speakers of {listing(sorted(known))}, so "
            "their left-out test covers the other corpora only."
        )
    return kept


def _tasks(
    data: Embeddings, asked: str | Sequence[str] | None, notes: list[str]
) -> dict[str, np.ndarray]:
    if asked is not None:
        return {name: matching_rows(data.meta, {"task": name}) for name in as_list(asked)}
    item = data.meta["item"].astype("string").str.match(_OTHER_VOWEL).fillna(False)
    other_vowel = (item & (data.meta["task"] == "vowel")).to_numpy(bool)
    if other_vowel.any() and not other_vowel.all():
        notes.append(
            f"Left out for being a vowel other than /a/: {count(other_vowel.sum(), 'clip')}."
        )
    task = data.meta["task"].mask(other_vowel & ~other_vowel.all())
    present = sorted(task.dropna().unique())
    names = dict.fromkeys([name for name in PAPER_TASKS if name in present] or present)
    if absent := [words for name, words in PAPER_TASKS.items() if name not in present]:
        notes.append(f"The data has no {' and no '.join(absent)}, which the paper also studies.")
    if unused := [name for name in present if name not in names]:
        notes.append(f"Not studied unless named as tasks: {listing(unused)}.")
    return {name: (task == name).to_numpy(bool) for name in names}
