"""`explain`: how a model's scores relate to named acoustic measures."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit, ndtri, stdtr

from pdembed.acoustics.praat import MEASURES
from pdembed.embeddings import Embeddings
from pdembed.errors import PdembedError
from pdembed.evaluation import findings, manuscript
from pdembed.evaluation.base import ScoredClips
from pdembed.evaluation.comparison import paired_rows
from pdembed.evaluation.estimates import Estimate, Z, estimate_of
from pdembed.evaluation.metrics import ratio
from pdembed.evaluation.scored import Scored
from pdembed.heads import HeadClassifier, HeadRegressor
from pdembed.heads.covariates import design, standardised
from pdembed.report.page import Report, Section, Table
from pdembed.report.result import Result
from pdembed.report.style import shortened
from pdembed.report.text import count, heading, joined, pick
from pdembed.studies.added import MOST_REPEATS, AddedValue
from pdembed.studies.crossing import Crossing

MOST_MEASURES = 500
_RISK, _FEWEST_SPEAKERS, _MOST_NAMED, _MOST_SHOWN = 0.05, 12, 3, 12
# A further measure is named only if it explains this much of the score by itself.
_LEAST_OWN_SHARE = 0.1
_EXPLAINED = ratio(
    "explained", lambda s: (s.y**2 - (s.y - s.scores) ** 2, s.y**2), trials="unbounded"
)


def explain(result: ScoredClips, measures: Any, *, n_jobs: int | None = None) -> "Explanation":
    """Say what a model hears: which measures its scores follow among speakers of one class.

    Scores and measures are ranked, and compared within corpus, task and class, with age and sex
    taken out. So a measure is not credited merely because patients differ in it.

    Parameters
    ----------
    result : Evaluation or SeverityEvaluation
        From `cross_evaluate`, or from `evaluate`.
    measures : Embeddings or DataFrame
        From `acoustic_features` or ``with_features``; or a table with a row for each scored clip.
    n_jobs : int, optional
        As in `cross_evaluate`.

    Returns
    -------
    Explanation
        With ``.table``, ``.named``, ``.explained``, ``.gain``, ``.findings`` and ``.plot()``.
    """
    if not isinstance(result, ScoredClips) or result.outcome.kind == "several":
        raise PdembedError(
            "explain takes a result of evaluate or cross_evaluate, for two classes or a number."
        )
    table, scored = _aligned(result.data, measures), result.scored
    scores = scored.mean_scores()
    left, n_removed = _residuals(
        result,
        np.column_stack([scores if scored.linear else logit(scores.clip(1e-15, 1 - 1e-15)), table]),
    )
    score, X = left[:, 0], left[:, 1:]
    associations = _associations(score, X, n_removed).assign(measure=table.columns)
    if associations["p_value"].isna().all():
        raise PdembedError(
            f"No measure varies among {_FEWEST_SPEAKERS} or more speakers of one class, so "
            "nothing can be explained."
        )
    named = _named(score, X, n_removed)
    associations["named"] = associations.index.isin(named)
    order = associations["correlation"].abs().sort_values(ascending=False).index
    associations = associations.loc[order, ["measure", *associations.columns.drop("measure")]]
    column, seed = result.outcome.column, result.bootstrap.random_state
    head = result.estimator or (
        HeadRegressor(column) if scored.numeric else HeadClassifier(outcome=column)
    )
    crossing = Crossing(result.data, head, 5, None, seed, n_jobs, MOST_REPEATS)
    fixed = None if result.estimator else scored
    added = AddedValue.of(
        crossing, ["the measures"], result.bootstrap, table.dropna(axis=1, how="all"), fixed
    )
    explained = _explained(score, X[:, ~np.isnan(X).all(axis=0)], result)
    return Explanation(
        associations.reset_index(drop=True),
        table.columns[named].tolist(),
        explained,
        result.notes,
        added,
        result,
    )


@dataclass(repr=False, eq=False)
class Explanation(Result):
    """The result of `explain`.

    Attributes
    ----------
    table : DataFrame
        Each ``measure``'s partial rank ``correlation`` with the score, over ``speakers``, and its
        ``p_value``. ``adjusted_p_value`` allows for their number, by Holm's method.
    named : list of str
        The measures that the score follows in their own right. The others that are significant
        may only go along with these.
    explained : Estimate
        The share of the score's variance within a class that all the measures predict, out of fold.
    gain : Estimate
        The AUROC of the measures and the model together, minus that of the measures.
    """

    table: pd.DataFrame
    named: list[str]
    explained: Estimate
    notes: list[str]
    _added: AddedValue
    _result: ScoredClips
    title = "What does the model hear?"

    gain = property(lambda self: self._added.gain)

    @property
    def headline(self) -> pd.DataFrame:
        """The measures with the strongest correlations."""
        return pick(
            self.table.dropna(subset="correlation")[:_MOST_SHOWN], ["measure", "correlation"]
        )

    def _forest(self) -> pd.DataFrame:
        return self.headline.replace({"measure": MEASURES})

    @cached_property
    def findings(self) -> list[str]:
        """What the score follows, how much of it that explains, and what the model adds."""
        rows = self.table.set_index("measure").loc[self.named]
        links = [
            f"{'higher' if row['correlation'] > 0 else 'lower'} "
            f"{MEASURES.get(str(name), shortened(name, 40))} at r = "
            f"{estimate_of(row, 'correlation')}"
            for name, row in rows.iterrows()
        ]
        tested = count(self.table["p_value"].count(), "measure")
        first = (
            f"the score rises with {joined(links)}"
            if links
            else f"the score clearly follows none of the {tested}"
        )
        metric = heading(self._added.headline.columns[1])
        adds = findings.verdict(
            self.gain,
            0,
            "hears something that they miss",
            "adds nothing to them",
            "is not shown to add to them",
        )
        share, alone = self.explained, self._added.headline.iloc[:, 1].to_numpy(float)[0]
        return [
            f"Among speakers of the same class, age and sex, {first}.",
            f"Together the {tested} explain {share:.0%} ({share.low:.0%} to {share.high:.0%}) of "
            "how the score varies among such speakers.",
            f"The model {adds}: it changes their {metric} of {alone:.2f} by {self.gain}.",
        ]

    def _report(self) -> Report:
        caption = (
            "A named measure still matters when the stronger ones are held fixed. A correlation "
            "does not show that the model uses it."
        )
        statistics = (
            "Scores and acoustic measures were ranked, and corpus, task, class, age and sex were "
            "regressed out of both. Their correlations over speakers had intervals on Fisher's "
            "scale, and p values that were adjusted by Holm's method. The variance that they "
            "explained together came from a cross-validated ridge regression. "
            f"{self._added.method}"
        )
        table = Table("Each measure", self.table, caption, "measures", for_paper=True)
        return Report(
            [Section("Which measures does the score follow?", [table]), self._added.section()],
            manuscript.participants(self._result.data, self._result.outcome),
            self._result.methods(statistics=statistics),
        )


def _aligned(data: Embeddings, measures: Any) -> pd.DataFrame:
    if isinstance(measures, pd.DataFrame):
        measures = data.with_features(measures)
    if not isinstance(measures, Embeddings) or measures.shape[1] > MOST_MEASURES:
        raise PdembedError(
            "measures must be pdembed.acoustic_features(data), or a table of up to "
            f"{MOST_MEASURES} named columns."
        )
    if (absent := (rows := paired_rows(data, measures)) < 0).any():
        raise PdembedError(
            f"The measures lack {count(absent.sum(), 'clip')} of the result. Measure the data "
            "that was scored."
        )
    names = measures.feature_names or [f"feature {n}" for n in range(measures.shape[1])]
    return pd.DataFrame(measures.features(0)[rows], columns=list(names), dtype=float)


def _residuals(result: ScoredClips, values: np.ndarray) -> tuple[np.ndarray, int]:
    """Return each speaker's mean normal score of each column, less what the covariates predict."""
    meta, scored = result.data.meta, result.scored
    cell = meta.groupby(["corpus", "task"]).ngroup().to_numpy()
    by_cell = pd.DataFrame(values).groupby(cell)
    normal = ndtri((by_cell.rank() - 0.5) / by_cell.transform("count")).to_numpy(copy=True)
    varied = [
        name
        for name in ("age", "sex")
        if meta[name].nunique() > 1 and name != result.outcome.column
    ]
    # A number's own value stands in for the class.
    kinds = pd.get_dummies(cell if scored.numeric else 2 * cell + scored.y).to_numpy(float)
    more = np.column_stack(
        [design(meta, varied).to_numpy(float), *([scored.y] if scored.numeric else [])]
    )
    covariates = np.column_stack([kinds, standardised(more)]) if more.size else kinds
    for column in normal.T:
        known = ~np.isnan(column)
        column[known] -= covariates[known] @ np.linalg.lstsq(covariates[known], column[known])[0]
    return pd.DataFrame(normal).groupby(scored.speaker).mean().round(9).to_numpy(), int(
        np.linalg.matrix_rank(covariates)
    )


def _associations(score: np.ndarray, X: np.ndarray, n_removed: int) -> pd.DataFrame:
    known = ~np.isnan(X)
    n, X, scores = known.sum(axis=0), np.nan_to_num(X), score[:, None] * known
    freedom = np.where(n >= max(_FEWEST_SPEAKERS, n_removed + 3), n - n_removed - 1, np.nan)
    sizes = np.linalg.norm(X, axis=0) * np.linalg.norm(scores, axis=0)
    r = ((X * scores).sum(axis=0) / np.where((sizes > 1e-6) & (freedom > 0), sizes, np.nan)).clip(
        -1 + 1e-9, 1 - 1e-9
    )
    reach = Z / np.sqrt(freedom - 1)
    p = pd.Series(2 * stdtr(freedom, -np.abs(r) * np.sqrt(freedom / (1 - r**2))))
    rising = p.dropna().sort_values()
    holm = (rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1)
    ends = {
        f"correlation_{end}": np.tanh(np.arctanh(r) + side * reach)
        for end, side in (("low", -1), ("high", 1))
    }
    return pd.DataFrame(
        {"speakers": n, "correlation": r} | ends | {"p_value": p, "adjusted_p_value": holm}
    )


def _named(score: np.ndarray, X: np.ndarray, n_removed: int) -> list[int]:
    """Pick the strongest significant measure, hold it fixed, and look again."""
    named: list[int] = []
    total, eligible = score @ score, _associations(score, X, n_removed)["adjusted_p_value"] <= _RISK
    while len(named) < _MOST_NAMED:
        table = _associations(score, X, n_removed + len(named)).drop(index=named)
        table = table[eligible[table.index] & (table["adjusted_p_value"] <= _RISK)]
        if table.empty:
            break
        best = table.index[int(table["p_value"].argmin())]
        if named and table["correlation"][best] ** 2 * (score @ score) < _LEAST_OWN_SHARE * total:
            break
        named.append(best)
        unit = np.nan_to_num(X[:, best])
        unit /= np.linalg.norm(unit)
        score, X = score - unit * (unit @ score), X - np.outer(unit, unit @ np.nan_to_num(X))
    return named


def _explained(score: np.ndarray, X: np.ndarray, result: ScoredClips) -> Estimate:
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import KFold, cross_val_predict

    folds = KFold(10, shuffle=True, random_state=result.bootstrap.random_state)
    ridge = RidgeCV(np.logspace(-1, 4, 11), fit_intercept=False)
    predicted = cross_val_predict(ridge, standardised(X), score, cv=folds)
    return result.bootstrap.estimate(
        Scored.of(score, predicted, np.arange(len(score)), numeric=True), _EXPLAINED
    )
