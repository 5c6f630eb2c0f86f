"""`EstimatorHead`: any scikit-learn classifier, with a head's features, routing and guards."""

from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

from pdembed.embeddings.folds import SpeakerKFold
from pdembed.errors import PdembedError
from pdembed.heads.base import Head
from pdembed.heads.model import Model, Weighing
from pdembed.heads.rows import Rows

_SEED = 1337


class EstimatorHead(Weighing, Head):
    """Fit a copy of a scikit-learn classifier for vowels, and one for all other tasks.

    `cross_evaluate`, `compare` and the studies wrap a bare classifier in this by themselves. It
    gets the default head's features, standardised on the training clips. Its score is
    ``predict_proba`` or, without that, the logistic function of ``decision_function``. It cannot
    be saved, since that would need pickle.

    Parameters
    ----------
    estimator : classifier or pipeline
        It is left unchanged. Its copies get a seed if it has none, and a search with a plain
        number of folds gets folds that keep speakers whole.
    layers, stats, outcome
        As in `HeadClassifier`.
    """

    _inherits_init = False
    _several_classes = True
    _most_repeats = 10

    def __init__(
        self, estimator: Any, layers: Any = None, stats: Any = None, *, outcome: str = "label"
    ) -> None:
        self.estimator = estimator
        self.layers = layers
        self.stats = stats
        self.outcome = outcome

    def _fit(self, train: Rows, validation: Rows | None, adapt: Rows | None, init: Any) -> None:
        self.layers_ = train.choose_layers(self.layers, train.default_layers())
        self.stats_ = train.choose_stats(self.stats, train.stored_stats)
        self.weights_ = {route: self._fitted(train.on(route)) for route in self.routes_}

    def _fitted(self, rows: Rows) -> dict[str, Any]:
        estimator, options = clone(self.estimator), {}
        settings = estimator.get_params()
        estimator.set_params(
            **{k: _SEED for k, v in settings.items() if k.endswith("random_state") and v is None}
        )
        if (
            hasattr(estimator, "refit")
            and has_fit_parameter(estimator, "params")
            and rows.source is not None
        ):
            if isinstance(estimator.cv, int | None):
                estimator.set_params(cv=SpeakerKFold(estimator.cv or 5))
            options["groups"] = rows.source.groups[rows.positions]
        if (rows.weight != 1).any():
            step, last = estimator.steps[-1] if isinstance(estimator, Pipeline) else ("", estimator)
            if not has_fit_parameter(last, "sample_weight"):
                raise PdembedError(f"{type(last).__name__} takes no sample_weight.")
            options[f"{step}__sample_weight".lstrip("_")] = rows.weight
        X = rows.features(self.layers_, self.stats_, log_std=True)
        scaler = StandardScaler().fit(X, sample_weight=rows.weight)
        return {
            "scaler": scaler,
            "estimator": estimator.fit(scaler.transform(X), rows.y, **options),
        }

    def _log_odds(self, rows: Rows, route: str) -> np.ndarray:
        scaler, estimator = self.weights_[route].values()
        X = scaler.transform(rows.features(self.layers_, self.stats_, log_std=True))
        if hasattr(estimator, "predict_proba"):
            return logit(np.clip(estimator.predict_proba(X)[:, 1].astype(float), 1e-12, 1 - 1e-12))
        if hasattr(estimator, "decision_function"):
            return estimator.decision_function(X)
        return 2.0 * estimator.predict(X) - 1


def as_head(estimator: Any) -> Any:
    """Return a head, or a search over one, as it is, and wrap any other classifier."""
    if isinstance(core_of(estimator), Model):
        return estimator
    if (
        isinstance(estimator, type)
        or not hasattr(estimator, "__sklearn_tags__")
        or not is_classifier(estimator)
    ):
        raise PdembedError(
            f"{estimator!r:.80} is not a head or a scikit-learn classifier. Pass one such as "
            "pdembed.HeadClassifier(), pdembed.HeadRegressor(outcome='updrs') or SVC()."
        )
    return EstimatorHead(estimator)


def core_of(estimator: Any) -> Any:
    """Return the head inside a search, or else the estimator itself."""
    return estimator if isinstance(estimator, Model) else getattr(estimator, "estimator", estimator)
