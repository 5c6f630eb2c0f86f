"""Who is missed: the sweep that trades the groups' false-negative rates against thresholds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pdembed.errors import PdembedError, listing
from pdembed.evaluation.groups import SEXES, Groups
from pdembed.evaluation.thresholds import count_at_least
from pdembed.options import check_share
from pdembed.report import plots
from pdembed.report.text import Readable, Shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

THRESHOLDS = np.linspace(0.01, 0.99, 199)
_SEX_OF = {word: code for code, name in SEXES.items() for word in (name, name[0])}


@dataclass(frozen=True)
class Recommendation:
    """A threshold, with its means over seeds on the very scores that chose it.

    ``failed_constraints`` names ``"sensitivity"``, ``"specificity"``, both or neither.
    """

    threshold: float
    sensitivity: float
    specificity: float
    fnr_difference: float
    abs_fnr_difference: float
    failed_constraints: tuple[str, ...]

    def __repr__(self) -> str:
        failed = " and ".join(self.failed_constraints)
        return (
            f"Threshold {self.threshold:.4f}: sensitivity {self.sensitivity:.2f}, specificity "
            f"{self.specificity:.2f}, |FNR difference| {self.abs_fnr_difference:.2f}"
            + (f"; none met both minimums, and this one fails on {failed}" if failed else "")
        )


@dataclass(frozen=True, repr=False, eq=False)
class ThresholdSweep(Readable):
    """The result of `threshold_sweep`.

    Attributes
    ----------
    table : DataFrame
        199 rows of ``threshold, sensitivity, specificity, fnr_female, fnr_male, fnr_difference,
        abs_fnr_difference``, each a mean over seeds. The difference is female minus male.
        Other groups have ``fnr_`` columns of their own; of more than two, the difference is their
        range.
    missing : str
        Why some columns are NaN, if any are.
    """

    table: pd.DataFrame
    missing: str

    def recommend(
        self, min_sensitivity: float = 0.6, min_specificity: float = 0.5
    ) -> Recommendation:
        """Pick the threshold with the least absolute FNR difference that meets both minimums.

        Ties go to higher sensitivity, higher specificity, then the lower threshold. If none
        qualifies, the least total shortfall wins and ``failed_constraints`` says what failed.
        Sweep validation scores, and measure the chosen threshold on other speakers.

        Raises
        ------
        PdembedError
            If the scores lack controls, or patients in two groups.
        """
        minimums = {"sensitivity": min_sensitivity, "specificity": min_specificity}
        for name, minimum in minimums.items():
            check_share(f"min_{name}", minimum)
        if self.missing:
            raise PdembedError(f"No threshold can be recommended, because {self.missing}.")
        column = {str(name): values.to_numpy() for name, values in self.table.items()}
        short = {
            name: np.maximum(minimum - column[name], 0).round(12)
            for name, minimum in minimums.items()
        }
        shortfall = (short["sensitivity"] + short["specificity"]).round(11)
        gap = column["abs_fnr_difference"]
        best = np.lexsort((-column["specificity"], -column["sensitivity"], gap, shortfall))[0]
        kept = ("threshold", *minimums, "fnr_difference", "abs_fnr_difference")
        return Recommendation(
            **{name: float(column[name][best]) for name in kept},
            failed_constraints=tuple(name for name in minimums if short[name][best]),
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the rates against the threshold, marking the recommended one."""
        marks = {} if self.missing else {"recommended": self.recommend().threshold}
        return plots.plot_sweep(self.table, marks, ax=ax)

    def _shown(self) -> Shown:
        verdict = f"No recommendation: {self.missing}" if self.missing else repr(self.recommend())
        title = f"Sweep of {len(self.table)} thresholds (every 22nd shown)"
        return Shown(title, [f"{verdict}."], {"": self.table[::22]})


def threshold_sweep(
    y: ArrayLike,
    scores: ArrayLike,
    sex: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
) -> ThresholdSweep:
    """Measure sensitivity, specificity and FNR by group at 199 thresholds from 0.01 to 0.99.

    Parameters
    ----------
    y : array of shape (n,)
        1 for a patient, 0 for a control.
    scores : array of shape (n,) or (seeds, n)
        Probabilities of being a patient. A score at the threshold is positive.
    sex : array of shape (n,)
        ``"F"``, ``"M"`` or missing. Rows without a sex count in sensitivity and specificity.
    groups : array of shape (n,)
        Any other groups, such as sites or age bands, in place of ``sex``.

    Returns
    -------
    ThresholdSweep
        With ``.table``, ``.recommend()`` and ``.plot()``.

    Raises
    ------
    PdembedError
        If the shapes disagree, or a label, a score or a sex is not of its kind.
    """
    if (sex is None) == (groups is None):
        raise PdembedError("Pass either sex or groups=, with a value for each score.")
    values = pd.Series(groups if sex is None else sex).reset_index(drop=True)
    y, scores = _checked(y, scores, values)
    spelt = values.astype(object).map(
        lambda own: _SEX_OF.get(str(own).strip().lower(), own), "ignore"
    )
    is_sex = spelt.isin([*SEXES, ""]) | spelt.isna()
    are_other_words = not (is_sex.all() or spelt.isin(SEXES).any() or values.dtype.kind in "iuf")
    if sex is None or are_other_words:
        return sweep_of(y, scores, Groups.of(values.to_frame(), values))
    if not is_sex.all():
        raise PdembedError(
            f"sex must be 'F', 'M' or missing, not {listing(values[~is_sex].unique())}."
        )
    return sweep_of(y, scores, Groups.of(spelt.to_frame("sex"), "sex"))


def sweep_of(y: np.ndarray, scores: np.ndarray, groups: Groups) -> ThresholdSweep:
    """Sweep checked ``(runs, n)`` scores."""
    masks = [y == 1, y == 0, *((y == 1) & (groups.codes == n) for n in range(len(groups.names)))]
    sizes = np.array([float(rows.sum()) or np.nan for rows in masks])
    counts = np.array([[count_at_least(own[rows], THRESHOLDS) for own in scores] for rows in masks])
    flagged = np.moveaxis(counts, 0, -1) / sizes
    gaps = groups.spans(1 - flagged[..., 2:])
    table = {
        "sensitivity": flagged[..., 0],
        "specificity": 1 - flagged[..., 1],
        **{f"fnr_{name}": 1 - flagged[..., 2 + n] for n, name in enumerate(groups.words)},
        "fnr_difference": gaps,
        "abs_fnr_difference": np.abs(gaps),
    }
    # Rounded, so that equal rates stay equal.
    means = {name: values.mean(axis=0).round(13) for name, values in table.items()}
    missing = groups.why_no_gap(y) or ("there is no control" if np.isnan(sizes[1]) else "")
    return ThresholdSweep(pd.DataFrame({"threshold": THRESHOLDS} | means), missing)


def _checked(y: ArrayLike, scores: ArrayLike, groups: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    y, scores = np.asarray(y), np.atleast_2d(np.asarray(scores, float))
    if not scores.size or y.ndim != 1 or not y.shape == groups.shape == scores.shape[1:]:
        raise PdembedError(
            f"y has shape {y.shape}, scores {scores.shape} and the groups {groups.shape}, but they "
            "need (n,), (n,) or (seeds, n), and (n,). Of predict_proba's result, pass column 1."
        )
    if wrong := [label for label in pd.unique(y) if pd.isna(label) or label not in (0, 1)]:
        raise PdembedError(f"y must be 1 for a patient and 0 for a control, not {listing(wrong)}.")
    if len(rows := np.flatnonzero(~((scores >= 0) & (scores <= 1)).all(axis=0))):
        raise PdembedError(
            f"scores must be probabilities between 0 and 1, but rows {listing(rows)} are not."
        )
    return y, scores
