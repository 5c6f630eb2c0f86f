"""The fits that the experiments on one target share."""

from dataclasses import replace

import numpy as np

from pdembed.studies.setup import Fit, Plan, Setup

POOLED = "pooled"
ADAPTED = "pooled + audio"
CALIBRATED = "mean of draws"
WITHIN = "target's own"


def plan_on(setup: Setup, corpora: str | list[str]) -> Plan:
    """Plan a fit on some corpora's training splits, validated on their validation splits."""
    return Plan(setup.rows("train", corpora), setup.rows("validation", corpora))


def base_plan(setup: Setup, target: str) -> Plan:
    """Plan the fit that draws are added to: the sources, with any use of unlabelled audio."""
    adapt = setup.rows("train", target, unlabelled=True)
    use = setup.head.uses_adapt and adapt.any()
    return replace(plan_on(setup, setup.sources(target)), adapt=adapt if use else None)


def with_draw(base: Fit, draw: np.ndarray) -> Plan:
    """Plan a fit on the base's rows and a draw, starting from the base."""
    return replace(base.plan, train=base.plan.train | draw, init=base)


def target_models(setup: Setup, target: str) -> dict[str, Fit]:
    """Fit the pooled model, its twin with unlabelled audio if the head uses any, and the draws."""
    pooled, base = setup.fit([plan_on(setup, setup.sources(target)), base_plan(setup, target)])
    draws = setup.fit([with_draw(base, draw) for draw in setup.draws(target)])
    models = {POOLED: pooled} | ({} if base is pooled else {ADAPTED: base})
    return models | {f"draw {number}": fit for number, fit in enumerate(draws, 1)}


def draws_of(models: dict[str, Fit]) -> list[Fit]:
    """Pick the calibrated fits."""
    return [fit for name, fit in models.items() if name not in (POOLED, ADAPTED)]


def draws_data(setup: Setup, plans: list[Plan], target: str) -> str:
    """Say what each of several draws uses of the target."""
    uses = list(dict.fromkeys(setup.target_data(plan, target) for plan in plans))
    return f"{uses[0]}{' (fewer in the last draw)' * (len(uses) > 1)}" if uses else "none"


def draws_note(setup: Setup, target: str) -> str:
    """Explain why there are fewer draws than were asked for."""
    made = len(setup.draws(target))
    if not made:
        return "No draw: the target's training split lacks patients or controls."
    short = f"Only {made} of {setup.n_draws} draws: the target's patients or controls ran out."
    return short if made < setup.n_draws else ""
