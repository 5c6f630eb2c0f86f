"""`AdversarialModel`: what the embedding head and the spectrogram networks share."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import joblib
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils import Tags, TransformerTags

from pdembed.embeddings import Embeddings
from pdembed.embeddings.speakers import VISIT, hash_rows
from pdembed.errors import PdembedError
from pdembed.evaluation.scored import pooled
from pdembed.heads import Head, Rows
from pdembed.heads.rows import ROUTES
from pdembed.options import check_choice, check_count, check_number, check_random_state

if TYPE_CHECKING:
    from torch import Generator, Tensor

    from pdembed.adversarial.networks import Network

Inputs = Callable[["Tensor"], tuple["Tensor", ...]]
SCHEDULES = ("constant", "ramp")


class AdversarialModel(Head):
    """A trunk, a task-routed disease detector, and a corpus detector behind gradient reversal."""

    #: Whether training departs from the paper's to steady the game; see `training.train`.
    _steadied: ClassVar[bool] = False

    _most_repeats = 3

    strength: float
    schedule: str
    units: int
    dropout: float
    epochs: int
    learning_rate: float
    weight_decay: float
    random_state: int | None

    @abstractmethod
    def _prepare(self, train: Rows) -> None:
        """Set ``layers_``, ``stats_`` and an empty ``weights_``."""

    @abstractmethod
    def _network(self, seed: "Generator") -> "Network":
        """Build an untrained network, on the device that it will run on."""

    @abstractmethod
    def _inputs(self, parts: list[tuple[Rows, str]]) -> tuple[Inputs, np.ndarray]:
        """Return a way to fetch examples by number, and each example's row among all the parts."""

    @abstractmethod
    def _batch_size(self, n_examples: int) -> int:
        """Say how many labelled examples one step learns from."""

    @abstractmethod
    def _features(self, rows: Rows, route: str) -> np.ndarray:
        """Return the trunk's output for each row."""

    @abstractmethod
    def _content(self, rows: Rows) -> Any:
        """Return something that changes whenever what the trunk reads of these rows changes."""

    def _evidence(self, rows: Rows, route: str) -> np.ndarray:
        """Count the observations behind each row's log-odds."""
        return np.ones(len(rows), int)

    @property
    def uses_adapt(self) -> bool:
        """Whether ``adapt`` has any effect: only the adversary sees unlabelled clips."""
        return bool(self.strength)

    @property
    def history_(self) -> pd.DataFrame:
        """Each epoch's mean ``disease_loss`` and ``corpus_loss``, in nats.

        With k corpora, a corpus loss near log(k) means that the adversary is guessing.
        """
        losses = pd.DataFrame(self.weights_["losses"], columns=["disease_loss", "corpus_loss"])
        return losses.set_axis(pd.RangeIndex(1, len(losses) + 1, name="epoch"))

    def transform(self, X: Any, *, route: str | None = None) -> np.ndarray:
        """Return the features that both detectors see, shape ``(n, width)``."""
        return self._by_route(self._features, X, route)

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """`fit`, then `transform` the same rows."""
        return self.fit(X, y, **fit_params).transform(X)

    def predict_speakers(self, X: Embeddings) -> pd.DataFrame:
        """Decide for each speaker, or visit.

        Returns
        -------
        DataFrame
            ``corpus, speaker, visit``; ``n``, the number of segments (for a head, of clips);
            ``joint_log_odds``, their sum; ``score``, from the mean log-odds of the visit's
            recordings, as everywhere in pdembed; and ``predicted``.
        """
        if not isinstance(X, Embeddings):
            raise PdembedError("A plain array has no speakers. Wrap it in Embeddings.from_arrays.")
        n = self._by_route(self._evidence, X, None)
        log_odds = self.decision_function(X)
        table = X.meta[list(VISIT)].assign(n=n, joint_log_odds=n * log_odds)
        table = table.groupby(list(VISIT), dropna=False, sort=False, as_index=False).sum()
        score = pooled(expit(log_odds), pd.factorize(X.people.visit)[0])[1]
        predicted = self.classes_[(score >= self.threshold_).astype(int)]
        return table.assign(score=score, predicted=predicted)

    def fingerprint(self, X: Embeddings) -> str:
        """Digest the settings, and all that fitting or scoring would read of these clips."""
        settings = self.get_params()
        for name in ("device", "segment_folder"):
            settings.pop(name, None)
        facts = hash_rows(X.meta, [*VISIT, "task", "label"])
        content = self._content(Rows.of(X))
        return joblib.hash([type(self).__name__, settings, facts, X.groups, content], "sha1")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float32"])
        return tags

    def _fit(self, train: Rows, validation: Rows | None, adapt: Rows | None, init: Any) -> None:
        from pdembed.adversarial import training

        self._check_options()
        # The trunk moves, so a route of `init` that gets no clips here would go stale.
        self.routes_ = tuple(route for route in ROUTES if len(train.on(route)))
        self._prepare(train)
        seeds = np.random.SeedSequence(self.random_state).generate_state(2)
        network = self._network(training.generator(seeds[0]))
        if init is not None:
            network.continue_from(
                init.weights_,
                [init.routes_.index(r) if r in init.routes_ else 0 for r in self.routes_],
            )

        sides = [train] if adapt is None else [train, self._routed(adapt, None)]
        parts = [(own, r) for side in sides for r in self.routes_ if len(own := side.on(r))]
        inputs, row = self._inputs(parts)
        label = np.concatenate([own.y for own, _ in parts])[row]
        names = np.concatenate([np.take(own.corpora, own.corpus) for own, _ in parts])
        route = np.concatenate([np.full(len(own), self.routes_.index(r)) for own, r in parts])
        corpus = np.unique(names, return_inverse=True)[1]
        self.weights_["losses"] = training.train(
            network,
            training.Examples(inputs, label, corpus[row], route[row]),
            strength=self.strength,
            ramped=self.schedule == "ramp",
            epochs=self.epochs,
            batch_size=self._batch_size(int((label >= 0).sum())),
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            steadied=self._steadied,
            seed=seeds[1],
        )
        self.weights_ |= network.arrays()

    def _check_options(self) -> None:
        check_number("strength", self.strength, 0)
        check_number("dropout", self.dropout, 0, 1)
        check_number("learning_rate", self.learning_rate, 1e-12)
        check_number("weight_decay", self.weight_decay, 0, 1 / self.learning_rate)
        check_choice("schedule", self.schedule, SCHEDULES)
        check_count("units", self.units)
        check_count("epochs", self.epochs)
        check_random_state(self.random_state)

    def _decide(self, rows: Rows) -> np.ndarray:
        # Validation rows were routed before `_fit` dropped the stale routes.
        return super()._decide(self._routed(rows, None))

    def _notes(self, rows: Rows, route: str) -> list[str]:
        if self.strength and route == self.routes_[0] and self.history_["corpus_loss"].isna().all():
            return ["Training saw one corpus only, so the adversary had nothing to remove."]
        return []

    def _by_route(
        self, compute: Callable[[Rows, str], np.ndarray], X: Any, route: str | None
    ) -> np.ndarray:
        rows = self._routed(self._rows(X, "X"), route)
        values = np.concatenate([compute(rows.on(name), name) for name in self.routes_])
        return values[rows.route.argsort(kind="stable").argsort()]
