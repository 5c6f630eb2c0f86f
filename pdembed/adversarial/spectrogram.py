"""`SpectrogramClassifier`: the paper's three networks on log-mel segments."""

import copy
from collections.abc import Iterator
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pdembed.adversarial.base import AdversarialModel, Inputs
from pdembed.adversarial.segments import recording_segments
from pdembed.embeddings import Embeddings
from pdembed.errors import PdembedError
from pdembed.heads import Head, Rows
from pdembed.heads.rows import ROUTES
from pdembed.options import check_choice, check_count

if TYPE_CHECKING:
    import torch

    from pdembed.adversarial.networks import Network

NETWORKS = ("2d-cnn", "time-cnn-lstm", "1d-cnn")
_ROWS_AT_ONCE, _SEGMENTS_AT_ONCE = 64, 128
_SIZES = (
    "channels",
    "first_kernel",
    "second_kernel",
    "lstm_units",
    "sequence_length",
    "batch_size",
)


class SpectrogramClassifier(AdversarialModel):
    """One of the three networks of Ibarra et al. (2023), plain or adversarial.

    It takes `Embeddings` for their paths, speakers and tasks, and reads the recordings themselves.
    A recording's log-odds are the mean of its segments'. To pretrain, fit a plain network on
    healthy and disordered voices and pass it to `fit` as ``init``: its first block stays frozen,
    and its speakers count as seen. The defaults are the paper's, and take hours on a large corpus.

    Parameters
    ----------
    network : {"2d-cnn", "time-cnn-lstm", "1d-cnn"}
        The trunk.
    strength : float
        What the corpus detector's gradient is multiplied by as it is reversed. 0 gives the plain
        twin.
    schedule : {"constant", "ramp"}
        Whether the strength rises from 0 over training.
    channels : int
        Filters in each block.
    first_kernel, second_kernel : int
        The sides of the two-dimensional kernels. The 1D-CNN's are fixed at 5, 11 and 21.
    units : int
        The width of each detector.
    lstm_units, sequence_length : int
        The Time-CNN-LSTM's units each way, and the most segments that it reads at once.
    dropout : float
        The share of units dropped in training.
    epochs : int
        Passes over the labelled segments. The last is kept: validation only sets the threshold.
    batch_size : int
        Labelled segments, or sequences, per step.
    learning_rate : float
        Plain SGD's first rate. It falls by 5% an epoch.
    weight_decay : float
        The L2 penalty on weights.
    max_segments : int, optional
        Use only this many segments, from the middle of each recording.
    segment_folder : str or Path, optional
        Keep segments here too, in a file per recording, and not only in memory.
    device : str
        ``"cpu"``, ``"cuda"``, ``"cuda:1"``, or ``"auto"`` for a GPU if there is one.
    random_state : int or None
        Seeds the weights, the batches and the dropout.

    Examples
    --------
    >>> base = SpectrogramClassifier("1d-cnn", strength=0).fit(disorders)  # doctest: +SKIP
    >>> model = SpectrogramClassifier("1d-cnn").fit(train, init=base)  # doctest: +SKIP
    >>> model.predict_speakers(test)  # doctest: +SKIP
    """

    _most_repeats = 1

    def __init__(
        self,
        network: str = "2d-cnn",
        *,
        strength: float = 1.0,
        schedule: str = "constant",
        channels: int = 32,
        first_kernel: int = 4,
        second_kernel: int = 9,
        units: int = 32,
        lstm_units: int = 16,
        sequence_length: int = 7,
        dropout: float = 0.2,
        epochs: int = 200,
        batch_size: int = 16,
        learning_rate: float = 0.1,
        weight_decay: float = 0.0,
        max_segments: int | None = None,
        segment_folder: str | PathLike[str] | None = None,
        device: str = "auto",
        random_state: int | None = 1337,
    ) -> None:
        self.network = network
        self.strength = strength
        self.schedule = schedule
        self.channels = channels
        self.first_kernel = first_kernel
        self.second_kernel = second_kernel
        self.units = units
        self.lstm_units = lstm_units
        self.sequence_length = sequence_length
        self.dropout = dropout
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.max_segments = max_segments
        self.segment_folder = segment_folder
        self.device = device
        self.random_state = random_state

    def search_space(self) -> dict[str, list[Any]]:
        """Return the paper's candidates for this network's options, for scikit-learn's searches."""
        space: dict[str, list[Any]] = {
            "batch_size": [16, 32, 64],
            "dropout": [0.2, 0.5],
            "channels": [32, 64, 128],
            "units": [16, 32, 64],
        }
        if self.network != "1d-cnn":
            space |= {"first_kernel": [4, 6, 8], "second_kernel": [5, 7, 9]}
        if self.network == "time-cnn-lstm":
            space |= {"lstm_units": [16, 32, 64], "sequence_length": [3, 5, 7, 9]}
        return space

    def cache_segments(self, X: Embeddings) -> None:
        """Compute these recordings' segments now, which `fit` would otherwise do as it meets them.

        Raises
        ------
        PdembedError
            If a recording has gone or changed.
        """
        self._check_options()
        for route in ROUTES:
            self._evidence(Rows.of(X).on(route), route)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the network for `load_model`, without this machine's folder and device."""
        Head.save(copy.copy(self).set_params(segment_folder=None, device="auto"), path)

    def _prepare(self, train: Rows) -> None:
        self.layers_, self.stats_, self.weights_ = (), (), {}

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("network", self.network, NETWORKS)
        for name in _SIZES:
            check_count(name, getattr(self, name))
        if self.max_segments is not None:
            check_count("max_segments", self.max_segments)

    def _network(self, seed: "torch.Generator") -> "Network":
        from pdembed.adversarial import networks

        kernels = (self.first_kernel, self.second_kernel)
        trunk: networks.Trunk
        if self.network == "2d-cnn":
            trunk = networks.Cnn2d(self.channels, kernels, self.dropout, seed)
        elif self.network == "1d-cnn":
            trunk = networks.Cnn1d(self.channels, self.dropout, seed)
        else:
            trunk = networks.TimeCnnLstm(
                self.channels, kernels, self.lstm_units, self.dropout, seed
            )
        network = networks.Network(trunk, self.units, len(self.routes_), self.dropout, seed)
        return network.to(self._device())

    def _device(self) -> "torch.device":
        from pdembed.backbone.hardware import choose_device

        return choose_device(str(self.device))

    def _content(self, rows: Rows) -> str:
        return " ".join(_recordings(rows)["audio_id"])

    def _segments(self, rows: Rows, route: str) -> Iterator[np.ndarray]:
        return recording_segments(_recordings(rows), route, self.max_segments, self.segment_folder)

    def _inputs(self, parts: list[tuple[Rows, str]]) -> tuple[Inputs, np.ndarray]:
        import torch

        recordings = [segments for part in parts for segments in self._segments(*part)]
        counts = np.array([len(segments) for segments in recordings])
        index, row = sequences(counts, self._length())
        # Segments stay in main memory, so a corpus need not fit on the GPU.
        store, numbers = torch.from_numpy(np.concatenate(recordings)), torch.from_numpy(index)
        device = self._device()

        def fetch(batch: "torch.Tensor") -> tuple["torch.Tensor", ...]:
            picked = numbers[batch.cpu()]
            segments = store.index_select(0, picked.flatten().clamp(min=0))
            return segments.unflatten(0, picked.shape).to(device), (picked >= 0).to(device)

        return fetch, row

    def _length(self) -> int:
        return self.sequence_length if self.network == "time-cnn-lstm" else 1

    def _batch_size(self, n_examples: int) -> int:
        return self.batch_size

    def _evidence(self, rows: Rows, route: str) -> np.ndarray:
        return np.array([len(segments) for segments in self._segments(rows, route)], int)

    def _features(self, rows: Rows, route: str) -> np.ndarray:
        return self._outputs(rows, route)[:, 1:].astype(np.float32)

    def _log_odds(self, rows: Rows, route: str) -> np.ndarray:
        return self._outputs(rows, route)[:, 0]

    def _outputs(self, rows: Rows, route: str) -> np.ndarray:
        """Return each recording's log-odds and then its features, averaged over its segments."""
        import torch

        network = self._network(torch.Generator())
        network.load(self.weights_)
        totals = np.zeros((len(rows), 1 + network.trunk.width))
        counts = np.zeros((len(rows), 1))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = np.arange(start, min(start + _ROWS_AT_ONCE, len(rows)))
            fetch, row = self._inputs([(rows[some], route)])
            for batch in torch.arange(len(row)).split(-(-_SEGMENTS_AT_ONCE // self._length())):
                segments, mask = fetch(batch)
                with torch.no_grad():
                    features = network.trunk(segments, mask)
                    routes = mask.new_full(batch.shape, self.routes_.index(route), dtype=torch.long)
                    outputs = torch.cat([network.detector(features, routes).diff(), features], 1)
                weight = mask.sum(1, keepdim=True).cpu().numpy()
                np.add.at(totals, some[row[batch.numpy()]], weight * outputs.cpu().numpy())
                np.add.at(counts, some[row[batch.numpy()]], weight)
        return totals / counts


def _recordings(rows: Rows) -> pd.DataFrame:
    meta = pd.DataFrame() if rows.source is None else rows.source.meta.iloc[rows.positions]
    if "audio_id" not in meta or meta[["path", "audio_id"]].isna().any(axis=None):
        raise PdembedError(
            "The spectrogram networks read the audio, but these rows came from arrays and have "
            "none. Use Embeddings from extract or load, or AdversarialHeadClassifier."
        )
    return meta


def sequences(counts: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Deal recordings' segments into runs of at most ``length``, each within one recording.

    Returns the runs' segment numbers, ``(n, length)`` with -1 for padding, and their recordings.
    """
    n_runs = -(-counts // length)
    row = np.repeat(np.arange(len(counts)), n_runs)
    run = np.arange(len(row)) - (n_runs.cumsum() - n_runs)[row]
    offset = run[:, None] * length + np.arange(length)
    first = (counts.cumsum() - counts)[row, None]
    return np.where(offset < counts[row, None], first + offset, -1), row
