"""`robustness_study`: train on clean audio, and score it degraded."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from pdembed.audio import ClipRecipe
from pdembed.audio import conditions as kinds
from pdembed.embeddings import Embeddings
from pdembed.errors import PdembedError, listing
from pdembed.evaluation import manuscript
from pdembed.evaluation.groups import Groups
from pdembed.evaluation.intervals import Bootstrap
from pdembed.extraction.copies import with_copies
from pdembed.heads import HeadClassifier
from pdembed.heads.estimator import as_head
from pdembed.options import as_list
from pdembed.report.text import joined
from pdembed.studies.crossing import Crossing
from pdembed.studies.robustness.result import RobustnessStudy
from pdembed.studies.robustness.tables import CLEAN, PLAIN, ROBUST, Copies, study_tables

_MOST_REPEATS = 10


def usual_conditions(
    noise: kinds.Folder = None, rooms: kinds.Folder = None
) -> dict[str, kinds.Condition]:
    """Return the default conditions, if asked with recorded noise or measured rooms."""
    degraded = [
        *(kinds.Noise(snr, noise) for snr in (30, 20, 10)),
        *([kinds.Room(folder=rooms)] if rooms else map(kinds.Room, (0.4, 0.8))),
        kinds.Microphone(),
        kinds.Telephone(),
        kinds.Codec("mp3", 16),
        kinds.Clipping(),
    ]
    shorter = kinds.Recut(ClipRecipe(vowel_duration=1, other_duration=4))
    return _named(degraded) | {"clips of half the length": shorter}


def robustness_study(
    data: Embeddings,
    head: Any = None,
    *,
    conditions: Any = None,
    robust: bool = True,
    by: str = "sex",
    n_splits: int = 5,
    n_repeats: int | None = None,
    random_state: int | None = 1337,
    n_jobs: int | None = None,
    precision: str = "auto",
    device: str = "auto",
    progress: bool = True,
) -> RobustnessStudy:
    """Train on clean recordings, and score each speaker out of fold, clean and in each condition.

    The degraded copies are embedded once and kept in the cache, so a second run takes seconds and
    needs neither the audio nor the backbone.

    Parameters
    ----------
    data : Embeddings
        From `extract` or `load`.
    head : Head or scikit-learn classifier, optional
        For two classes. By default, `HeadClassifier`.
    conditions : list or dict, optional
        Those of `pdembed.conditions`, a `ClipRecipe`, or functions of 16 kHz samples; a dict names
        them. By default: noise at 30, 20 and 10 dB; rooms of 0.4 and 0.8 s; another microphone; a
        telephone; MP3 at 16 kbit/s; clipping; and clips of half the length.
    robust : bool
        Put ``HeadClassifier(robust=True)`` beside a plain `HeadClassifier`.
    by : str
        The column whose groups are also measured apart.
    n_splits, n_repeats, random_state, n_jobs
        As in `cross_evaluate`.
    precision, device, progress
        As in `extract`.

    Returns
    -------
    RobustnessStudy
        With ``.tables["conditions"]``, ``.findings`` and ``.save(folder)``.

    Raises
    ------
    PdembedError
        If a copy is still to be made and its recording has gone, or the cache cannot be written.
    """
    named, head = (
        _named(usual_conditions() if conditions is None else conditions),
        as_head(HeadClassifier() if head is None else head),
    )
    heads = {PLAIN: head}
    if isinstance(head, HeadClassifier) and (robust or head.robust):
        heads = {
            PLAIN: clone(head).set_params(robust=False),
            ROBUST: clone(head).set_params(robust=True),
        }
    options = n_splits, n_repeats, random_state, n_jobs, _MOST_REPEATS
    clean = Crossing(data, heads[PLAIN], *options)
    if clean.outcome.kind != "two":
        raise PdembedError(
            "robustness_study counts decisions that change, so it needs two classes."
        )
    groups, model = Groups.of(clean.data.meta, by), clean.first_model()
    if not model.layers_:
        raise PdembedError(
            "robustness_study degrades what the backbone hears, so it needs a head on embeddings."
        )
    training = kinds.TRAINING_COPIES if ROBUST in heads else ()
    data = with_copies(
        clean.data,
        [*named.values(), *training],
        model.layers_,
        precision=precision,
        device=device,
        progress=progress,
    )
    copies = {CLEAN: Copies(data, np.ones(len(data), bool), None)}
    copies |= {name: Copies(*data.degraded(own.key), own) for name, own in named.items()}
    crossings = {name: Crossing(data, own, *options) for name, own in heads.items()}
    bootstrap = Bootstrap(500, random_state)
    tables = study_tables(crossings, copies, groups, bootstrap)
    tables["participants"] = manuscript.participants(data, clean.outcome)
    design = (
        f"{manuscript.about_folds(n_splits, clean.folds_of_all[-1].repeat + 1, random_state)} The "
        "same models scored each held-out recording as it was and in these conditions: "
        f"{joined(list(named))}. Each was applied at 16 kHz, before levelling and cutting, and "
        "seeded by the recording."
    )
    models = [own.first_model() for own in crossings.values()]
    methods = manuscript.methods(data, models, design, manuscript.about_intervals(bootstrap))
    settings = {
        "backbone": data.backbone,
        "conditions": listing((own.key for own in named.values()), len(named)),
        "random_state": random_state,
    }
    notes = list(clean.left_out)
    if ROBUST in heads:
        notes.append(
            "The robust head has learned from generated noise, rooms and codecs. Test it with "
            "your own recorded sounds too."
        )
    return RobustnessStudy(tables, notes, settings, methods, by, clean.n_speakers_in(clean.known))


def _named(conditions: Any) -> dict[str, kinds.Condition]:
    if isinstance(conditions, Mapping):
        pairs = [(str(name), kinds.as_condition(own)) for name, own in conditions.items()]
    else:
        pairs = [(own.name, own) for own in map(kinds.as_condition, as_list(conditions))]
    if not pairs:
        raise PdembedError("conditions= is empty, so there is nothing to test.")
    named, seen = {}, Counter([CLEAN])
    for name, own in pairs:
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = own
    return named
