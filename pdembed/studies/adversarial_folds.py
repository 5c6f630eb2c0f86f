"""The adversarial study's fits: which there are, running them, and keeping the finished ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone

import pdembed
from pdembed.adversarial import SpectrogramClassifier
from pdembed.adversarial.base import AdversarialModel
from pdembed.embeddings import Embeddings
from pdembed.embeddings.folds import SpeakerKFold
from pdembed.embeddings.speakers import VISIT, hash_rows, speaker_names
from pdembed.errors import PdembedError, listing
from pdembed.heads import load_model
from pdembed.progress import progress_bar
from pdembed.report.text import count
from pdembed.saving import replacing, unwritable

TWINS = ("pooled", "adversarial")
FOLDS, LEFT_OUT = "folds", "left out"
_OTHER_FOLDER = "Name another folder for checkpoints."

Outcome = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Task:
    """One task's clips. Results have a row per visit, which for most corpora is a speaker."""

    name: str
    data: Embeddings

    @cached_property
    def visit_of_clip(self) -> np.ndarray:
        return _visit_numbers(self.data)

    @cached_property
    def visits(self) -> pd.DataFrame:
        meta = self.data.meta
        first = np.unique(self.visit_of_clip, return_index=True)[1]
        if (mixed := self.data.y != self.data.y[first][self.visit_of_clip]).any():
            raise PdembedError(
                f"{listing(speaker_names(meta[mixed]))}: clips of one visit have different labels. "
                "Correct them, or tell the visits apart in a visit column."
            )
        visits = meta[[*VISIT, "sex", "age"]].assign(label=self.data.y, group=self.data.groups)
        return visits.iloc[first].reset_index(drop=True)

    def clips(self, visits: np.ndarray) -> Embeddings:
        return self.data[visits[self.visit_of_clip]]


@dataclass(frozen=True, eq=False)
class Fit:
    """One model to train and score. ``train`` and ``held_out`` mark rows of ``task.visits``."""

    task: Task
    test: str
    training: str
    fold: int
    train: np.ndarray
    held_out: np.ndarray
    pretrained: bool = False

    @property
    def keeps_features(self) -> bool:
        return self.test == FOLDS and self.training in TWINS

    @property
    def possible(self) -> bool:
        return self.task.visits["label"][self.train].nunique() == 2


def plan(task: Task, n_splits: int, random_state: int) -> tuple[list[Fit], list[str]]:
    """List a task's fits, with a note for each experiment that its data cannot support."""
    groups, corpus = task.visits["group"].to_numpy(), task.visits["corpus"].to_numpy()
    names, n_speakers = sorted(set(corpus)), len(np.unique(groups))
    fold_of = np.zeros(len(groups), int)
    notes = []
    if n_speakers < n_splits:
        notes.append(f"With {count(n_speakers, 'speaker')}, there are as many folds.")
    if n_speakers > 1:
        splitter = SpeakerKFold(min(n_splits, n_speakers), random_state)
        for fold, (_, clips) in enumerate(splitter.split(task.data)):
            fold_of[task.visit_of_clip[clips]] = fold

    def folds(training: str, rows: np.ndarray) -> list[Fit]:
        return [
            Fit(task, FOLDS, training, fold, rows & (fold_of != fold), rows & (fold_of == fold))
            for fold in np.unique(fold_of[rows]).tolist()
        ]

    experiments = {f"training within {name}": folds("within", corpus == name) for name in names}
    if len(names) == 1:
        notes.append(
            f"Only {names[0]} has this task. Pooling, the adversary, the distances and the "
            "left-out test need two or more corpora."
        )
    else:
        everyone = np.ones(len(groups), bool)
        experiments["pooled training"] = [fit for twin in TWINS for fit in folds(twin, everyone)]
        for name in names:
            # By group, in case another corpus holds one of this one's recordings.
            others = ~np.isin(groups, groups[corpus == name])
            experiments[f"leaving out {name}"] = [
                Fit(task, LEFT_OUT, twin, -1, others, corpus == name)
                for twin in (TWINS if len(names) > 2 else TWINS[:1])
            ]
    if len(names) == 2:
        notes.append(
            "Leaving out one of two corpora leaves the adversary nothing to tell apart, so only "
            "the plain twin takes that test."
        )
    lacking = [name for name, own in experiments.items() if not all(fit.possible for fit in own)]
    if lacking:
        notes.append(f"There are too few patients or controls for {listing(lacking, 20)}.")
    fits = [fit for name, own in experiments.items() if name not in lacking for fit in own]
    return fits, [f"Task {task.name}: {note}" for note in notes]


@dataclass(frozen=True)
class Runner:
    """Runs fits. A checkpoint is named by a digest of all that made it, so it cannot go stale."""

    model: AdversarialModel
    pretrain: Embeddings | None
    checkpoints: Path | None
    n_jobs: int | None
    progress: bool

    def run(self, fits: list[Fit]) -> dict[Fit, Outcome]:
        """Return every fit's outcome, training only those that have no checkpoint."""
        files = {fit: self._fit_file(fit) for fit in fits} if self.checkpoints else {}
        done = {fit: outcome for fit, file in files.items() if (outcome := _read(file))}
        waiting = [fit for fit in fits if fit not in done]
        bar = progress_bar(
            self.progress,
            desc="Fitting",
            total=len(fits),
            initial=len(done),
            unit="fit",
            smoothing=0,
        )
        with bar:
            for number, outcome in self._outcomes(waiting):
                done[waiting[number]] = outcome
                if files:
                    with replacing(files[waiting[number]], _OTHER_FOLDER) as stream:
                        np.savez(stream, allow_pickle=False, **outcome)
                bar.update()
        return {fit: done[fit] for fit in fits}

    def _outcomes(self, fits: list[Fit]) -> Iterator[tuple[int, Outcome]]:
        if isinstance(self.model, SpectrogramClassifier):
            # A missing recording should stop the study now, not hours into it.
            for task in dict.fromkeys(fit.task for fit in fits):
                self.model.cache_segments(task.data)
        base = self._pretrained() if any(fit.pretrained for fit in fits) else None
        calls = (
            joblib.delayed(_train_and_score)(
                number,
                self._twin(fit.training),
                fit.task.clips(fit.train),
                fit.task.clips(fit.held_out),
                base if fit.pretrained else None,
                fit.keeps_features,
            )
            for number, fit in enumerate(fits)
        )
        # One fit to a batch, so that each is kept as soon as it is finished.
        return iter(
            joblib.Parallel(self.n_jobs, return_as="generator_unordered", batch_size=1)(calls)
        )

    def _twin(self, training: str) -> AdversarialModel:
        model = clone(self.model)
        return model if training == "adversarial" else model.set_params(strength=0.0)

    def _pretrained(self) -> Any:
        plain = self._twin("pooled")
        file = self._file(self._pretraining, ".model") if self.checkpoints else None
        if file and file.exists():
            try:
                return load_model(file)
            except PdembedError:
                file.unlink()
        plain.fit(self.pretrain)
        if file:
            plain.save(file)
        return plain

    @cached_property
    def _pretraining(self) -> str:
        assert self.pretrain is not None
        return self._twin("pooled").fingerprint(self.pretrain)

    def _fit_file(self, fit: Fit) -> Path:
        model = self._twin(fit.training)
        sides = [model.fingerprint(fit.task.clips(rows)) for rows in (fit.train, fit.held_out)]
        return self._file([sides, fit.keeps_features, fit.pretrained and self._pretraining], ".npz")

    def _file(self, key: object, suffix: str) -> Path:
        assert self.checkpoints is not None
        try:
            self.checkpoints.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise unwritable(self.checkpoints, error, _OTHER_FOLDER) from error
        return self.checkpoints / f"{joblib.hash(repr([pdembed.__version__, key]), 'sha1')}{suffix}"


def _train_and_score(
    number: int,
    model: AdversarialModel,
    train: Embeddings,
    held_out: Embeddings,
    init: AdversarialModel | None,
    keeps_features: bool,
) -> tuple[int, Outcome]:
    model.fit(train, init=init)
    speakers = model.predict_speakers(held_out)
    outcome = {"score": speakers["score"].to_numpy()}
    if keeps_features:
        for name, data in {"train": train, "held_out": held_out}.items():
            features = pd.DataFrame(model.transform(data))
            outcome[name] = features.groupby(_visit_numbers(data)).mean().to_numpy()
    return number, outcome


def _visit_numbers(data: Embeddings) -> np.ndarray:
    """Number the visits in order of first appearance, which is `predict_speakers`' order."""
    return pd.factorize(hash_rows(data.meta, VISIT))[0]


def _read(file: Path) -> Outcome | None:
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, BadZipFile, EOFError, ValueError):
        return None  # Missing or damaged: the fit is run again.
