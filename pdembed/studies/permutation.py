"""`permutation_test`: could the same pipeline have scored this well on meaningless labels?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pdembed.embeddings import Embeddings
from pdembed.evaluation import manuscript
from pdembed.evaluation.metrics import BY_KIND
from pdembed.options import check_count
from pdembed.progress import progress_bar
from pdembed.report.page import Report, Section, Table
from pdembed.report.result import Result
from pdembed.report.text import count, heading, number
from pdembed.studies.crossing import Crossing
from pdembed.validation import Plan, Trial

_SHUFFLES_AT_ONCE = 20


def permutation_test(
    head: Any,
    data: Embeddings,
    *,
    n_permutations: int = 199,
    n_splits: int = 5,
    random_state: int | None = 1337,
    n_jobs: int | None = None,
    progress: bool = True,
) -> "PermutationTest":
    """Cross-validate again and again, with outcomes shuffled between the speakers of each corpus.

    scikit-learn's ``permutation_test_score`` shuffles within ``groups``, which changes nothing
    where a speaker has one label.

    Parameters
    ----------
    head, data, n_splits, random_state, n_jobs
        As in `cross_evaluate`. The folds are dealt once, and speakers swap outcomes within a fold.
    n_permutations : int
        The least p value is ``1 / (n_permutations + 1)``.
    progress : bool

    Returns
    -------
    PermutationTest
        With ``.p_value``, the speaker-level ``.score`` and its ``.null`` values.
    """
    check_count("n_permutations", n_permutations, 19)
    crossing = Crossing(data, head, n_splits, 1, random_state, n_jobs)
    folds, metric = crossing.folds_of_all, BY_KIND[crossing.outcome.kind][0]
    # Each fold keeps its mix of classes, or the true labels alone would be evenly dealt.
    blocks = crossing.data.people.corpus * n_splits + np.argmax(
        [fold.test for fold in folds], axis=0
    )
    rng = np.random.default_rng(random_state)
    values: list[float] = []
    with progress_bar(progress, total=n_permutations + 1, desc="Shuffling") as bar:
        while (left := n_permutations + 1 - len(values)) > 0:
            ys = [crossing.shuffled(blocks, rng) for _ in range(min(left, _SHUFFLES_AT_ONCE))]
            ys[0] = ys[0] if values else crossing.y
            trials = [Trial(folds, [Plan(fold.train, y=y) for fold in folds]) for y in ys]
            for y, scored in zip(ys, crossing.run(trials), strict=True):
                own = scored.against(y).per_visit(crossing.data.people.visit)[0]
                values.append(metric.value(own))
            bar.update(len(ys))
    score, null = values[0], np.array(values[1:])
    # A shuffle that gives no value counts against the model.
    p_value = (1 + np.sum(~(null < score - 1e-12))) / len(values)
    return PermutationTest(float(p_value), score, null, crossing.left_out, metric.name, crossing)


@dataclass(repr=False, eq=False)
class PermutationTest(Result):
    """The result of `permutation_test`.

    Attributes
    ----------
    p_value : float
        The share of labellings, the true one included, that score as well as the true one.
    score : float
        The speaker-level AUROC, or rank correlation, with the true outcomes.
    null : ndarray
        The same for each shuffle.
    """

    p_value: float
    score: float
    null: np.ndarray
    notes: list[str]
    _metric: str
    _crossing: Crossing
    title = "Permutation test"

    @property
    def findings(self) -> list[str]:
        """The result in a plain sentence."""
        words = "beats" if self.p_value <= 0.05 else "does not beat"
        return [
            f"With its {heading(self._metric)} of {number(self.score)}, the model {words} the same "
            f"model on outcomes that were shuffled between speakers (p = {self.p_value:.3f}, from "
            f"{count(len(self.null), 'shuffle')})."
        ]

    @property
    def headline(self) -> pd.DataFrame:
        """The true score, and the mean and middle 95% of the shuffled ones."""
        columns = ["labels", *(self._metric + end for end in ("", "_low", "_high"))]
        shuffled = "shuffled", np.nanmean(self.null), *np.nanquantile(self.null, [0.025, 0.975])
        return pd.DataFrame([("true", self.score, np.nan, np.nan), shuffled], columns=columns)

    def _report(self) -> Report:
        crossing = self._crossing
        design = (
            f"Speakers were dealt once into {crossing.n_splits} folds. Their outcomes were "
            f"shuffled {count(len(self.null), 'time')} within each corpus and fold, and all "
            "models fitted again."
        )
        table = Table(
            "True and shuffled labels", self.headline, "The bracket holds 95% of the shuffles."
        )
        return Report(
            [Section("Could it be luck?", [table])],
            manuscript.participants(crossing.data, crossing.outcome),
            manuscript.methods(crossing.data, [crossing.first_model()], design, ""),
            files={"shuffles": pd.DataFrame({self._metric: self.null})},
        )
