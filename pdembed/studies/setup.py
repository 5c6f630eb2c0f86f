"""`Setup`: one head on one split of the data, with the fits that experiments share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from pdembed.embeddings import Embeddings, calibration_draws
from pdembed.embeddings.draws import check_draws
from pdembed.embeddings.speakers import VISIT, hash_rows
from pdembed.embeddings.splits import PARTS
from pdembed.errors import LeakError, PdembedError, listing
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.scored import Scored
from pdembed.heads import Head, HeadClassifier
from pdembed.options import check_choice, check_count
from pdembed.report.text import count
from pdembed.studies.scoring import labelled, require_head

SEEDS = (1337, 2024, 7777)
NOTHING = Scored.of([], [], [])


@dataclass(frozen=True, eq=False)
class Plan:
    """What to fit on. The masks mark rows of ``Setup.data``.

    ``init`` is a fit to start from, seed by seed. ``layer`` replaces the head's layers, and is
    fitted with the first seed only. ``mfcc`` replaces the embeddings with MFCC statistics.
    """

    train: np.ndarray
    validation: np.ndarray | None = None
    adapt: np.ndarray | None = None
    init: "Fit | None" = None
    layer: int | None = None
    mfcc: bool = False


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted head per seed; or none, and in ``missing`` the reason."""

    plan: Plan
    models: list[Head]
    missing: str = ""
    _scored: dict[Any, Scored] = field(default_factory=dict, repr=False)

    @property
    def threshold(self) -> float:
        """The mean of the seeds' thresholds."""
        return float(np.mean([model.threshold_ for model in self.models] or np.nan))


class Setup:
    """One head on one split of the data. Every experiment takes one, and reuses its fits.

    Parameters
    ----------
    data : Embeddings
        Unlabelled clips of training speakers serve only as ``adapt``.
    head : Head, optional
        Only its settings are used. By default, `HeadClassifier`.
    fraction, n_draws, n_speakers
        The calibration draws, as in `calibration_draws`.
    seeds : list of int
        A head with a ``random_state`` is fitted once per seed; any other, once.
    n_rounds : int
        Rounds of the bootstrap over speakers.
    random_state : int
        Seeds the split, the draws and the bootstrap.

    Attributes
    ----------
    data : Embeddings
        The clips, sorted, so that no result depends on their order.
    corpora : list of str
        Those that have labels.
    """

    def __init__(
        self,
        data: Embeddings,
        head: Head | None = None,
        *,
        fraction: float = 0.1,
        n_draws: int = 3,
        n_speakers: int | None = None,
        seeds: Sequence[int] = SEEDS,
        n_rounds: int = 500,
        random_state: int = 1337,
    ) -> None:
        self.corpora = sorted(labelled(data)[0].meta["corpus"].unique())
        self.head = clone(require_head(HeadClassifier() if head is None else head))
        self.seeded = "random_state" in self.head.get_params()
        if np.ndim(seeds) != 1 or not len(seeds):
            raise PdembedError(
                f"seeds={seeds!r} must be a list of whole numbers, such as {list(SEEDS)}."
            )
        check_count("random_state", random_state, 0)
        check_draws(fraction, n_draws, n_speakers)
        self.seeds: list[Any] = list(seeds) if self.seeded else [None]
        self.fraction, self.n_draws, self.n_speakers = fraction, n_draws, n_speakers
        self.random_state = random_state
        self.bootstrap = Bootstrap(n_rounds, random_state)

        meta = data.meta.reset_index(drop=True)
        keys = [*VISIT, "task", "item", "path"]
        self.data = data[meta[keys].astype(str).sort_values(keys, kind="stable").index.to_numpy()]
        meta = self.data.meta
        self.y = np.nan_to_num(self.data.y, nan=-1).astype(int)
        self.groups, self.visits = self.data.groups, hash_rows(meta, VISIT)
        self.sex = meta["sex"].to_numpy(object, na_value="").astype(str)
        self.vowel = (meta["task"] == "vowel").to_numpy()
        self._corpus = {name: (meta["corpus"] == name).to_numpy() for name in self.corpora}
        # Few columns, because a curve makes hundreds of draws.
        needed = meta.filter([*VISIT, "label", "split", "audio_id"])
        self._numbered = replace(self.data, meta=needed.assign(row=np.arange(len(meta))))
        parts = self._numbered.split(random_state=random_state)
        self._part = dict(zip(PARTS, map(self._mask, parts), strict=True))
        self._fits: dict[Any, Fit] = {}
        self._subsets: dict[Any, Embeddings] = {}
        self._draws: dict[Any, list[np.ndarray]] = {}

    def rows(
        self, part: str, corpora: str | Sequence[str], *, unlabelled: bool = False
    ) -> np.ndarray:
        """Mark the labelled rows of ``"train"``, ``"validation"`` or ``"test"`` in some corpora."""
        check_choice("part", part, PARTS)
        mask = np.zeros(len(self.y), bool)
        for corpus in self.checked(corpora):
            mask |= self._corpus[corpus]
        return mask & self._part[part] & (unlabelled | (self.y >= 0))

    def checked(self, corpora: str | Sequence[str]) -> list[str]:
        """Return one name or several as a list, refusing a corpus that has no labelled clips."""
        names = list(corpora) if np.ndim(corpora) else [corpora]
        if unknown := [name for name in names if name not in self._corpus]:
            raise PdembedError(
                f"There is no labelled corpus {listing(map(repr, unknown))}. The labelled corpora "
                f"are {listing(map(repr, self.corpora), 20)}."
            )
        return list(dict.fromkeys(map(str, names)))

    def sources(self, target: str) -> list[str]:
        """Name every corpus but the target."""
        return [corpus for corpus in self.corpora if corpus not in self.checked(target)]

    def draws(
        self,
        target: str,
        *,
        fraction: float | None = None,
        n_speakers: int | None = None,
        repeat: int = 0,
    ) -> list[np.ndarray]:
        """Mark the study's calibration draws; or, given a size, one draw of that size.

        Draws of one ``repeat`` are nested. The list is empty if a class has no training speaker.
        """
        size = (0.1 if fraction is None else fraction, 1, n_speakers)
        if fraction is None and n_speakers is None:
            size = (self.fraction, self.n_draws, self.n_speakers)
        if (key := (target, size, repeat)) not in self._draws:
            train = self.rows("train", target)
            draws = []
            if 0 < self.n_speakers_in(train & (self.y == 1)) < self.n_speakers_in(train):
                seed = self.random_state + repeat
                draws = calibration_draws(
                    self._numbered[train], *size[:2], n_speakers=size[2], random_state=seed
                )
            self._draws[key] = list(map(self._mask, draws))
        return self._draws[key]

    def unseen(self, plan: Plan, rows: np.ndarray) -> np.ndarray:
        """Unmark speakers whom a plan learns from, as when two corpora share a recording."""
        used = plan.train if plan.validation is None else plan.train | plan.validation
        return rows & ~np.isin(self.groups, self.groups[used])

    def n_speakers_in(self, rows: np.ndarray) -> int:
        """Count the speakers of the marked rows."""
        return len(np.unique(self.groups[rows]))

    def has_both_classes(self, rows: np.ndarray) -> bool:
        """Say whether the marked rows hold a patient and a control."""
        return all((rows & (self.y == label)).any() for label in (0, 1))

    def validation_of(self, plan: Plan) -> np.ndarray | None:
        """Return a plan's validation rows, unless they lack a class and so are of no use."""
        rows = plan.validation
        return rows if rows is not None and self.has_both_classes(rows) else None

    def fit(self, plans: Sequence[Plan]) -> list[Fit]:
        """Fit each plan that has not been fitted before."""
        for plan in plans:
            if (key := _key(plan)) not in self._fits:
                self._fits[key] = self._fit(plan)
        return [self._fits[_key(plan)] for plan in plans]

    def scored(self, fit: Fit, rows: np.ndarray, *, route: str | None = None) -> Scored:
        """Score the marked rows with each seed's head. It is empty if the fit is missing.

        Raises
        ------
        LeakError
            If the fit was trained or validated on one of these speakers.
        """
        if not fit.models or not rows.any():
            return NOTHING
        if (key := (_packed(rows), route)) not in fit._scored:
            data = self._subset(rows, fit.plan.mfcc)
            if route is None and fit.models[0].seen(data).any():
                raise LeakError("These rows hold speakers whom the fit has seen. Score test rows.")
            scores = [model.predict_proba(data, route=route)[:, 1] for model in fit.models]
            fit._scored[key] = Scored.of(self.y[rows], scores, self.groups[rows], fit.threshold)
        return fit._scored[key]

    def fit_and_score(self, jobs: Sequence[tuple[Plan, np.ndarray]]) -> list[Scored]:
        """Fit each plan and score its rows, keeping no model: for the many fits of a curve."""
        return [self.scored(self._fit(plan), rows) for plan, rows in jobs]

    def notes(self, fit: Fit, rows: np.ndarray) -> list[str]:
        """Say why a fit is missing, or what is special in how it scores the marked rows."""
        if not fit.models or not rows.any():
            return [fit.missing]
        return fit.models[0].notes(self._subset(rows, fit.plan.mfcc))

    def target_data(self, plan: Plan, target: str) -> str:
        """Say what a plan uses of the target."""
        uses = {
            "{} labelled": plan.train,
            "{} validation": self.validation_of(plan),
            "audio of {}": plan.adapt,
        }
        counts = {
            words: self.n_speakers_in(rows & self._corpus[target])
            for words, rows in uses.items()
            if rows is not None
        }
        used = [words.format(f"{n:,}") for words, n in counts.items() if n]
        return f"{', '.join(used)} speakers" if used else "none"

    def __repr__(self) -> str:
        return f"Setup({self.head!r} on {count(len(self.y), 'clip')} of {listing(self.corpora)})"

    def _mask(self, part: Embeddings) -> np.ndarray:
        return np.bincount(part.meta["row"], minlength=len(self.y)) > 0

    def _features(self, mfcc: bool) -> Embeddings:
        if mfcc and "mfcc" not in self._subsets:
            self._subsets["mfcc"] = self.data.with_features(self.data.audio_features("mfcc"))
        return self._subsets["mfcc"] if mfcc else self.data

    def _subset(self, rows: Any, mfcc: bool) -> Any:
        if rows is None:
            return None
        if (key := (_packed(rows), mfcc)) not in self._subsets:
            self._subsets[key] = self._features(mfcc)[rows]
        return self._subsets[key]

    def _fit(self, plan: Plan) -> Fit:
        if not any(self.has_both_classes(plan.train & own) for own in (self.vowel, ~self.vowel)):
            return Fit(plan, [], "No model: training has no task with both patients and controls.")
        settings: dict[str, Any] = {} if plan.layer is None else {"layers": plan.layer}
        if plan.mfcc:
            settings = dict.fromkeys({"layers", "stats"} & set(self.head.get_params()))
        train = self._features(plan.mfcc)[plan.train]
        validation = self._subset(self.validation_of(plan), plan.mfcc)
        adapt = self._subset(plan.adapt, plan.mfcc)
        models = []
        for number, seed in enumerate(self.seeds if plan.layer is None else self.seeds[:1]):
            head = clone(self.head).set_params(
                **settings, **{"random_state": seed} if self.seeded else {}
            )
            init = plan.init.models[number] if plan.init and plan.init.models else None
            models.append(head.fit(train, train.y, validation=validation, adapt=adapt, init=init))
        return Fit(plan, models)


def _packed(rows: np.ndarray | None) -> bytes | None:
    return None if rows is None else np.packbits(rows).tobytes()


def _key(plan: Plan) -> tuple[Any, ...]:
    masks = map(_packed, (plan.train, plan.validation, plan.adapt))
    return (*masks, plan.init and _key(plan.init.plan), plan.layer, plan.mfcc)
