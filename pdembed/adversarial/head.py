"""`AdversarialHeadClassifier`: domain-adversarial training on cached embeddings."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pdembed.adversarial.base import AdversarialModel, Inputs
from pdembed.heads import Rows
from pdembed.options import check_count

if TYPE_CHECKING:
    from torch import Generator

    from pdembed.adversarial.networks import Network

STEPS_PER_EPOCH = 10
LARGEST_BATCH = 256
DAMPED_DIRECTIONS = 24
WIDEST_SPREAD = 4


class AdversarialHeadClassifier(AdversarialModel):
    """A small network on embeddings, trained to find the disease and to hide the corpus.

    One trunk feeds a disease detector and, through gradient reversal, a corpus detector. Both have
    separate outputs for vowels and for other tasks. Clips given to `fit` as ``adapt`` train the
    corpus detector only. Fitting needs torch; scoring does not.

    Parameters
    ----------
    strength : float
        What the corpus detector's gradient is multiplied by as it is reversed. 0 gives the plain
        twin, which starts from the same weights and meets the same batches.
    schedule : {"ramp", "constant"}
        Whether the strength rises from 0 over training.
    layers : int or list of int, optional
        The layers to average. By default the early ones, as in `HeadClassifier`.
    stats : str or list of str, optional
        ``"mean"``, ``"std"`` or, by default, both.
    width : int
        The number of features that the trunk gives. The more, the more corpus survives in them.
    units : int
        The width of each detector.
    dropout : float
        The share of the detectors' units dropped in training.
    epochs : int
        Passes over the labelled clips. Weights are averaged over the second half; validation
        only sets the threshold.
    batch_size : int, optional
        By default a tenth of the clips, and at most 256.
    learning_rate : float
        Plain SGD's first rate. It falls by 5% an epoch.
    weight_decay : float
        The L2 penalty on weights.
    random_state : int or None
        Seeds the weights, the batches and the dropout.

    Examples
    --------
    >>> head = AdversarialHeadClassifier().fit(sources, adapt=target)  # doctest: +SKIP
    >>> twin = AdversarialHeadClassifier(strength=0).fit(sources)  # doctest: +SKIP
    """

    _steadied = True

    def __init__(
        self,
        *,
        strength: float = 1.0,
        schedule: str = "ramp",
        layers: Any = None,
        stats: Any = None,
        width: int = 8,
        units: int = 32,
        dropout: float = 0.2,
        epochs: int = 20,
        batch_size: int | None = None,
        learning_rate: float = 0.1,
        weight_decay: float = 0.03,
        random_state: int | None = 1337,
    ) -> None:
        self.strength = strength
        self.schedule = schedule
        self.layers = layers
        self.stats = stats
        self.width = width
        self.units = units
        self.dropout = dropout
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.random_state = random_state

    def _fit(self, train: Rows, validation: Rows | None, adapt: Rows | None, init: Any) -> None:
        from pdembed.adversarial.training import one_thread

        with one_thread():
            super()._fit(train, validation, adapt, init)

    def _check_options(self) -> None:
        super()._check_options()
        check_count("width", self.width)
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size)

    def _prepare(self, train: Rows) -> None:
        self.layers_, self.stats_ = self._chosen(train)
        self.weights_ = {}

    def _chosen(self, rows: Rows) -> tuple[tuple[int, ...], tuple[str, ...]]:
        layers = rows.choose_layers(self.layers, rows.default_layers())
        return layers, rows.choose_stats(self.stats, rows.stored_stats)

    def _content(self, rows: Rows) -> np.ndarray:
        return rows.features(*self._chosen(rows))

    def _network(self, seed: "Generator") -> "Network":
        from pdembed.adversarial.networks import DenseTrunk, Network

        n_in = self.n_features_in_ * len(self.stats_)
        trunk = DenseTrunk(n_in, self.width, seed)
        return Network(trunk, self.units, len(self.routes_), self.dropout, seed)

    def _inputs(self, parts: list[tuple[Rows, str]]) -> tuple[Inputs, np.ndarray]:
        import torch

        blocks = []
        for rows, route in parts:
            block = rows.features(self.layers_, self.stats_)
            if f"centre.{route}" not in self.weights_:  # The labelled parts come first.
                for name, values in _input_statistics(block).items():
                    self.weights_[f"{name}.{route}"] = values
            blocks.append(self._standardised(block, route))
        vectors = torch.from_numpy(np.concatenate(blocks) if len(blocks) > 1 else blocks[0])
        return lambda batch: (vectors.index_select(0, batch),), np.arange(len(vectors))

    def _batch_size(self, n_examples: int) -> int:
        return self.batch_size or min(-(-n_examples // STEPS_PER_EPOCH), LARGEST_BATCH)

    def _standardised(self, block: np.ndarray, route: str) -> np.ndarray:
        block -= self.weights_[f"centre.{route}"]
        block /= self.weights_[f"scale.{route}"]
        damping = self.weights_[f"damping.{route}"]
        block -= block @ damping.T @ damping
        return block

    def _features(self, rows: Rows, route: str) -> np.ndarray:
        block = self._standardised(rows.features(self.layers_, self.stats_), route)
        return np.tanh(self._dense(block, "trunk.dense")).astype(np.float32)

    def _log_odds(self, rows: Rows, route: str) -> np.ndarray:
        hidden = self._dense(self._features(rows, route), "detector.hidden").clip(min=0)
        first = 2 * self.routes_.index(route)
        logits = self._dense(hidden, "detector.output")
        return logits[:, first + 1] - logits[:, first]

    def _dense(self, values: np.ndarray, name: str) -> np.ndarray:
        # In float64, a clip's score does not visibly depend on what else is in the call.
        weight, bias = self.weights_[f"{name}.weight"], self.weights_[f"{name}.bias"]
        return values @ weight.T.astype(float) + bias


def _input_statistics(block: np.ndarray) -> dict[str, np.ndarray]:
    """Find what standardises these vectors, and then damps their few widest directions.

    Corpora differ along such directions. Left as they are, SGD overshoots along them, and the
    adversary adds corpus to the features instead of taking it out.
    """
    centre = block.mean(axis=0, dtype=float).astype(np.float32)
    block = block - centre
    spread = np.sqrt(np.einsum("ij,ij->j", block, block) / len(block))
    scale = np.where(spread > 0, spread, np.inf)
    block /= scale
    # A randomised SVD in NumPy alone: scikit-learn's also wakes SciPy's BLAS threads, and the two
    # pools then cost more than the whole fit.
    sketch = np.random.default_rng(0).standard_normal((len(centre), DAMPED_DIRECTIONS), np.float32)
    basis = np.linalg.qr(block @ np.linalg.qr(block.T @ (block @ sketch)).Q).Q
    _, lengths, directions = np.linalg.svd(basis.T @ block, full_matrices=False)
    kept = WIDEST_SPREAD / np.maximum(lengths / len(block) ** 0.5, WIDEST_SPREAD)
    return {"centre": centre, "scale": scale, "damping": np.sqrt(1 - kept)[:, None] * directions}
