"""`Fitter`: the part of a runner that goes to other processes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from pdembed.embeddings import Embeddings
from pdembed.embeddings.outcomes import Outcome
from pdembed.evaluation.scored import NOTHING, Scored
from pdembed.heads import Model
from pdembed.heads.estimator import core_of
from pdembed.heads.workspace import Workspace
from pdembed.validation.plans import Fit, Plan

#: What makes sense only for a backbone's vectors, with its value for other features.
_FOR_OTHER_FEATURES = {"layers": None, "stats": None, "robust": False}


@dataclass(eq=False)
class Fitter:
    """Fits plans on one data set and scores its rows. It checks nothing: a `Runner` does."""

    data: Embeddings
    head: Any
    seeds: Sequence[int | None]
    outcome: Outcome
    y: np.ndarray

    def __post_init__(self) -> None:
        # Room for every row's features once, and for a large draw beside them.
        self.workspace = Workspace((1 << 24) + 12 * len(self.data) * self.data.shape[1])

    def __getstate__(self) -> dict[str, Any]:
        return {name: own for name, own in vars(self).items() if name != "mfcc"}

    @cached_property
    def mfcc(self) -> Embeddings:
        return self.data.with_features(self.data.audio_features("mfcc"))

    def view(self, plan: Plan) -> Embeddings:
        return self.mfcc if plan.mfcc else self.data if plan.data is None else plan.data

    def has_every_class(self, rows: np.ndarray, y: np.ndarray | None = None) -> bool:
        found = np.unique((self.y if y is None else y)[rows])
        return (
            (found >= 0).sum() == len(self.outcome.classes)
            if self.outcome.classes
            else len(found) > 1
        )

    def validation_of(self, plan: Plan) -> np.ndarray | None:
        rows = plan.validation
        return rows if rows is not None and self.has_every_class(rows, plan.y) else None

    def why_no_model(self, plan: Plan) -> str:
        vowel = self.view(plan).people.vowel
        if any(self.has_every_class(plan.train & own, plan.y) for own in (vowel, ~vowel)):
            return ""
        needed = {
            "two": "both patients and controls",
            "several": "every class",
            "number": "two values",
        }
        return f"No model: training has no task with {needed[self.outcome.kind]}."

    def places(self, plan: Plan) -> Sequence[int]:
        """Return where a plan's seeds stand in the list."""
        if plan.layer is not None or plan.head is not None:
            return [0]
        return plan.seeds or range(len(self.seeds))

    def unfitted(self, plan: Plan, place: int = 0) -> Any:
        """Return the head of a plan and a seed."""
        if plan.head is not None:
            return clone(plan.head)
        settings: dict[str, Any] = {} if plan.layer is None else {"layers": plan.layer}
        head = self.head
        if self.view(plan).backbone != self.data.backbone or plan.mfcc:
            head = core_of(head)
            settings = {k: v for k, v in _FOR_OTHER_FEATURES.items() if hasattr(head, k)}
        if self.seeds[place] is not None:
            settings["random_state"] = self.seeds[place]
        return clone(head).set_params(**settings)

    def fit(self, plan: Plan) -> Fit:
        if why := self.why_no_model(plan):
            return Fit(plan, [], why)
        data, y = self.view(plan), self.y if plan.y is None else plan.y
        labels = np.take(self.outcome.classes, y) if self.outcome.classes else y
        train = data[plan.train]
        options: dict[str, Any] = {}
        if (rows := self.validation_of(plan)) is not None:
            options["validation"] = data[rows] if plan.y is None else (data[rows], labels[rows])
        if plan.adapt is not None:
            options["adapt"] = data[plan.adapt]
        starts, models = plan.init.models if plan.init else [], []
        for place in self.places(plan):
            head = self.unfitted(plan, place)
            if isinstance(head, Model):
                head._workspace = self.workspace
                start = starts[place % len(starts)] if starts else None
                models.append(head.fit(train, labels[plan.train], **options, init=start))
            else:
                models.append(head.fit(train, labels[plan.train], **options).best_estimator_)
        return Fit(plan, models)

    def score(
        self, fit: Fit, rows: np.ndarray, route: str | None = None, data: Embeddings | None = None
    ) -> Scored:
        if not fit.models or not rows.any() or (route and route not in fit.models[0].routes_):
            return NOTHING
        clips = (self.view(fit.plan) if data is None else data)[rows]
        scores = [model.scores(clips, route=route) for model in fit.models]
        runs = tuple((0, self.seeds[place]) for place in self.places(fit.plan))
        return self.scored(rows, scores, fit.threshold, runs=runs)

    def scored(self, rows: np.ndarray, scores: Any, threshold: Any = 0.5, **more: Any) -> Scored:
        """Join some scores to the marked rows' outcomes and speakers."""
        people, numeric = self.data.people, not self.outcome.classes
        more = {"corpus": people.corpus[rows], "numeric": numeric, "linear": numeric} | more
        return Scored.of(self.y[rows], scores, people.groups[rows], threshold, **more)

    def work(self, jobs: Sequence[tuple[int, Plan, np.ndarray | None]]) -> list[tuple[int, Any]]:
        """Fit each plan. Return its models or, given rows, only their scores."""
        fits = ((number, self.fit(plan), rows) for number, plan, rows in jobs)
        return [(n, fit.models if rows is None else self.score(fit, rows)) for n, fit, rows in fits]
