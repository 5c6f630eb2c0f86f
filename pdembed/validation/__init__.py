"""Splitters, and the one runner: plans in, predictions out."""

from pdembed.validation.plans import Fit, Fold, Plan, Trial
from pdembed.validation.runner import Runner

__all__ = ["Fit", "Fold", "Plan", "Runner", "Trial"]
