"""`Estimate`: a number with its 95% interval, and what can be derived from such numbers."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from pdembed.report.text import with_interval

Z = 1.959963984540054


class Estimate(float):
    """A number that also carries its 95% interval, as ``low`` and ``high``."""

    low: float
    high: float

    def __new__(cls, value: float = np.nan, low: float = np.nan, high: float = np.nan) -> Self:
        estimate = super().__new__(cls, value)
        estimate.low, estimate.high = float(low), float(high)
        return estimate

    def __repr__(self) -> str:
        return with_interval(float(self), self.low, self.high)

    def columns(self, name: str) -> dict[str, float]:
        """Spread the estimate over three columns of a table."""
        return {name: float(self), f"{name}_low": self.low, f"{name}_high": self.high}

    def complement(self) -> "Estimate":
        """Return one minus the estimate."""
        return Estimate(1 - self, 1 - self.high, 1 - self.low)

    def minus(self, other: "Estimate") -> "Estimate":
        """Subtract an estimate from other speakers, with Newcombe's interval."""
        difference = self - other
        down = np.hypot(self - self.low, other.high - other)
        up = np.hypot(self.high - self, other - other.low)
        return Estimate(difference, difference - down, difference + up)

    def widened(self, n_comparisons: int) -> "Estimate":
        """Allow for being one of several comparisons, as Bonferroni does."""
        from scipy.special import ndtri

        factor = ndtri(1 - 0.025 / n_comparisons) / Z
        return Estimate(self, self + factor * (self.low - self), self + factor * (self.high - self))


def estimate_of(row: Any, name: str) -> Estimate:
    """Read a value and its interval from a table's row."""
    return Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"])


def mean_estimate(estimates: Sequence[Estimate]) -> Estimate:
    """Average independent estimates, adding the sides of their intervals in quadrature."""
    known = np.array([(own, own.low, own.high) for own in estimates if not np.isnan(own)])
    if not len(known):
        return Estimate()
    value, low, high = known.T
    down, up = (np.linalg.norm(side - value) / len(value) for side in (low, high))
    return Estimate(value.mean(), value.mean() - down, value.mean() + up)


def predictive_value(right: Estimate, others_right: Estimate, share: float) -> Estimate:
    """Return the chance that a call of one class is true, where that class has this share.

    ``right`` is its own rate of right calls. The interval of the likelihood ratio comes from those
    of the two rates (Zou and Donner, 2008).
    """
    wrong = others_right.complement()
    if np.isnan(right + wrong) or not right + wrong:
        return Estimate()

    def least_ratio(above: Estimate, below: Estimate) -> float:
        own, other = above.low * (2 * above - above.low), below.high * (2 * below - below.high)
        product = above * below
        return own / (product + np.sqrt(max(product**2 - own * other, 0)) or 1)

    odds = share / (1 - share)
    low = odds * least_ratio(right, wrong)
    high = 1 / (1 + least_ratio(wrong, right) / odds)
    return Estimate(odds * right / (odds * right + wrong), low / (1 + low), high)


def wilson(share: float, trials: float) -> Estimate:
    """Return Wilson's interval for a share of independent trials."""
    pull = Z**2 / trials
    centre = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(share * (1 - share) * pull + pull**2 / 4) / (1 + pull)
    return Estimate(share, np.clip(centre - reach, 0, share), np.clip(centre + reach, share, 1))
