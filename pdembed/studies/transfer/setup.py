"""`Setup`: one head on one division of the data, with the fits that experiments share."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pdembed.embeddings import Embeddings
from pdembed.embeddings.draws import check_draws, draw_rows
from pdembed.embeddings.speakers import VISIT
from pdembed.embeddings.splits import PARTS, assign_parts
from pdembed.errors import PdembedError, listing
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.metrics import BY_KIND
from pdembed.heads import HeadClassifier
from pdembed.heads.estimator import as_head, core_of
from pdembed.options import check_choice, check_count
from pdembed.report.text import count
from pdembed.studies.crossing import labelled, require_embeddings
from pdembed.validation import Fold, Plan, Runner

SEEDS = (1337, 2024, 7777)
PROTOCOLS = FOLDS, SPLIT = "folds", "split"
# A corpus's folds are dealt until this many speakers have been scored, or clips learned from.
_SCORED_SPEAKERS, _FITTED_CLIPS, _MOST_REPEATS = 1000, 1500, 12


class Setup(Runner):
    """One head on one division of the data. Every experiment takes one, and reuses its fits.

    Parameters
    ----------
    data : Embeddings
        Unlabelled clips serve only as ``adapt``.
    head : Head, HeadRegressor or scikit-learn classifier, optional
        Only its settings are used. By default, `HeadClassifier`.
    protocol, n_splits, fold_repeats, by, fraction, n_draws, n_speakers, seeds, random_state, n_jobs
        As in `transfer_study`.
    n_rounds : int
        Rounds of the bootstrap over speakers.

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
        head: Any = None,
        *,
        protocol: str | None = None,
        n_splits: int = 5,
        fold_repeats: int | None = None,
        by: str = "sex",
        fraction: float = 0.1,
        n_draws: int = 3,
        n_speakers: int | None = None,
        seeds: Sequence[int] = SEEDS,
        n_rounds: int = 500,
        random_state: int = 1337,
        n_jobs: int | None = None,
    ) -> None:
        require_embeddings(data)
        head = as_head(HeadClassifier() if head is None else head)
        if np.ndim(seeds) != 1 or not len(seeds):
            raise PdembedError(
                f"seeds={seeds!r} must be a list of whole numbers, such as {list(SEEDS)}."
            )
        self.protocol = usual_protocol(data) if protocol is None else protocol
        check_choice("protocol", self.protocol, PROTOCOLS)
        check_count("random_state", random_state, 0)
        check_count("n_splits", n_splits, 2)
        check_draws(fraction, n_draws, n_speakers)
        self.seeded = "random_state" in head.get_params()
        super().__init__(
            in_fixed_order(data), head, seeds=seeds if self.seeded else [None], n_jobs=n_jobs
        )
        self.corpora = list(labelled(self.data, self.outcome)[0].people.corpora)
        self.n_splits, self.fold_repeats, self.by = n_splits, fold_repeats, by
        self.fraction, self.n_draws, self.n_speakers = fraction, n_draws, n_speakers
        self.random_state, self.bootstrap = random_state, Bootstrap(n_rounds, random_state)
        self.metric, self.core = BY_KIND[self.outcome.kind][0], core_of(self.head)
        self.sex = self.data.meta["sex"].to_numpy(object, na_value="").astype(str)
        self.vowel = self.data.people.vowel
        #: What the experiments have worked out about each target.
        self.targets: dict[str, Any] = {}

    @cached_property
    def _part(self) -> np.ndarray:
        usual = {corpus: recipe.split_fractions for corpus, recipe in self.data.recipes.items()}
        meta = self.data.meta.assign(label=np.where(self.known, self.strata, np.nan))
        return assign_parts(meta, self.groups, None, usual, self.random_state)

    def rows(
        self, part: str, corpora: str | Sequence[str], *, unlabelled: bool = False
    ) -> np.ndarray:
        """Mark some corpora's rows: ``"train"``, ``"validation"``, ``"test"`` or ``"all"``.

        The three parts are those of ``data.split()``, whatever the protocol.
        """
        check_choice("part", part, (*PARTS, "all"))
        mask = np.zeros(len(self.y), bool)
        for corpus in self.checked(corpora):
            mask |= self.data.people.in_corpus(corpus)
        return mask & (part == "all" or self._part == PARTS.index(part)) & (unlabelled | self.known)

    def tested(self, corpora: str | Sequence[str]) -> np.ndarray:
        """Mark the rows of some corpora that the protocol scores."""
        return self.rows("test" if self.protocol == SPLIT else "all", corpora)

    def checked(self, corpora: str | Sequence[str]) -> list[str]:
        """Return one name or several as a list, refusing a corpus that has no labelled clips."""
        names = list(corpora) if np.ndim(corpora) else [corpora]
        if unknown := [name for name in names if name not in self.corpora]:
            raise PdembedError(
                f"There is no labelled corpus {listing(map(repr, unknown))}. The labelled corpora "
                f"are {listing(map(repr, self.corpora), 20)}."
            )
        return list(dict.fromkeys(map(str, names)))

    def sources(self, target: str) -> list[str]:
        """Name every corpus but the target."""
        return [corpus for corpus in self.corpora if corpus not in self.checked(target)]

    def folds_of(self, corpora: str | Sequence[str], n_repeats: int | None = None) -> list[Fold]:
        """Divide some corpora as the protocol does: into repeated folds, or by the one split."""
        if self.protocol == SPLIT:
            train, validation, test = (self.rows(part, corpora) for part in PARTS)
            return [Fold(test, train, validation)]
        rows = self.rows("all", corpora)
        if (n_speakers := self.n_speakers_in(rows)) < 2:
            return [Fold(rows, np.zeros_like(rows), np.zeros_like(rows))]
        needed = math.ceil(min(_SCORED_SPEAKERS / n_speakers, _FITTED_CLIPS / rows.sum()))
        usual = min(needed, _MOST_REPEATS, self.core._most_repeats if self.head is self.core else 1)
        n_repeats = n_repeats or (usual if self.fold_repeats is None else self.fold_repeats)
        return self.folds(rows, min(self.n_splits, n_speakers), n_repeats, self.random_state)

    def plan_on(self, sources: Sequence[str], target: str) -> Plan:
        """Plan a fit on other corpora: on their splits or, with folds, on all of them."""
        if self.protocol == SPLIT:
            return Plan(self.rows("train", sources), self.rows("validation", sources))
        return Plan(self.rows("all", sources) & ~self.with_speakers_of(self.rows("all", target)))

    def plan_in(self, fold: Fold, folds: Sequence[Fold]) -> Plan:
        """Plan a fit on the rest of a fold's own corpora."""
        validation = fold.validation if self.protocol == SPLIT else None
        return Plan(fold.train, validation, seeds=self.seeds_in(fold, folds))

    def seeds_in(
        self, fold: Fold, folds: Sequence[Fold], variant: int = 0, n_variants: int = 1
    ) -> list[int] | None:
        """Share the seeds out over repeats and draws, where the paper's split uses all for each."""
        if self.protocol == SPLIT or not self.seeded:
            return None
        each = math.ceil(len(self.seeds) / (n_variants * (folds[-1].repeat + 1)))
        return [(each * (fold.repeat + variant) + n) % len(self.seeds) for n in range(each)]

    def draws(
        self,
        target: str,
        *,
        fraction: float | None = None,
        n_speakers: int | None = None,
        repeat: int = 0,
    ) -> list[np.ndarray]:
        """Mark the draws from a target's training split; or, given a size, one draw of that size.

        Draws of one ``repeat`` are nested. The list is empty if a class has no training speaker.
        """
        size = (0.1 if fraction is None else fraction, 1, n_speakers)
        if fraction is None and n_speakers is None:
            size = (self.fraction, self.n_draws, self.n_speakers)
        check_draws(*size)
        return self.drawn(self.rows("train", target), *size, self.random_state + repeat)

    def drawn(
        self,
        pool: np.ndarray,
        fraction: float,
        n_draws: int,
        n_speakers: int | None,
        seed: int | None,
    ) -> list[np.ndarray]:
        """Mark disjoint, balanced draws from any rows."""
        draws = draw_rows(
            self.groups[pool],
            self.strata[pool],
            len(self.outcome.classes) or 2,
            n_draws,
            seed,
            fraction=fraction,
            n_speakers=n_speakers,
        )
        masks = np.zeros((len(draws), len(pool)), bool)
        masks[:, pool] = np.reshape(draws, (len(draws), pool.sum()))
        return list(masks)

    def target_data(self, plan: Plan, target: str) -> str:
        """Say what a plan uses of the target."""
        uses = {
            "{} labelled": plan.train,
            "{} validation": self.validation_of(plan),
            "audio of {}": plan.adapt,
        }
        own = self.data.people.in_corpus(target)
        counts = {
            words: self.n_speakers_in(rows & own)
            for words, rows in uses.items()
            if rows is not None
        }
        used = [words.format(f"{n:,}") for words, n in counts.items() if n]
        return f"{', '.join(used)} speakers" if used else "none"

    def __repr__(self) -> str:
        return f"Setup({self.head!r} on {count(len(self.y), 'clip')} of {listing(self.corpora)})"


def usual_protocol(data: Embeddings, corpora: Sequence[str] | None = None) -> str:
    """Choose folds, unless a manifest says how to split one of these corpora."""
    declared = data.meta["corpus"][data.meta["split"].notna()] if "split" in data.meta else ()
    return SPLIT if any(corpora is None or name in corpora for name in set(declared)) else FOLDS


def in_fixed_order(data: Embeddings) -> Embeddings:
    keys = [*VISIT, "task", "item", "path"]
    order = data.meta[keys].astype(str).sort_values(keys, kind="stable").index
    return data if order.is_monotonic_increasing else data[order.to_numpy()]
