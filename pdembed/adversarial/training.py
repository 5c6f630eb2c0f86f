"""The one training loop, and the one adversary, of all four models."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn import functional

from pdembed.adversarial.balance import balanced
from pdembed.adversarial.layers import reverse_gradient
from pdembed.adversarial.networks import Network
from pdembed.errors import PdembedError

RATE_DECAY = 0.95
STEADY_ADVERSARY_SPEED = 3


@dataclass(frozen=True)
class Examples:
    """What a network learns from. ``label`` is -1 where it is unknown, and those rows come last."""

    inputs: Callable[[Tensor], tuple[Tensor, ...]]
    label: np.ndarray
    corpus: np.ndarray
    route: np.ndarray


def generator(seed: int, device: str | torch.device = "cpu") -> Generator:
    """Make a private stream of random numbers."""
    return Generator(device).manual_seed(int(seed))


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch to one thread: on tiny matrices, more only fight with NumPy's for the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def ramp(progress: float) -> float:
    """Rise from 0 to nearly 1 over training (Ganin and Lempitsky, 2015)."""
    return math.tanh(5 * progress)


@torch.enable_grad()
def train(
    network: Network,
    examples: Examples,
    *,
    strength: float,
    ramped: bool,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    weight_decay: float,
    steadied: bool,
    seed: int,
) -> np.ndarray:
    """Train in place with plain SGD, and return each epoch's mean disease and corpus loss.

    The adversary and the unlabelled rows draw from streams of their own, so twins of one seed
    start from the same weights and meet the same labelled batches.

    Trunk and adversary tend to circle each other, so that the last step hides the corpus from
    this adversary only. If ``steadied``, the adversary learns faster, and the result is the mean
    of the weights over the second half of training, which is the centre of that circle.
    """
    device = network.detector.output.bias.device
    seeds = np.random.SeedSequence(seed).generate_state(5)
    order, unlabelled_order = map(np.random.default_rng, seeds[:2])
    noise, adversary_noise = (generator(seed, device) for seed in seeds[2:4])
    n_corpora = int(examples.corpus.max()) + 1
    own = [value for value in network.parameters() if value.requires_grad]
    adversary, opposed = None, []
    if strength and n_corpora > 1:
        adversary = network.adversary(n_corpora, generator(seeds[4])).to(device)
        opposed = list(adversary.parameters())
    speed = STEADY_ADVERSARY_SPEED if steadied else 1

    n_labelled = int((examples.label >= 0).sum())
    unlabelled = np.arange(n_labelled, len(examples.label) if adversary else 0)
    # However many there are, unlabelled rows fill at most half of a batch.
    n_drawn = min(len(unlabelled), n_labelled)
    label_weight = balanced(examples.route[:n_labelled], examples.label[:n_labelled])
    # Each corpus shows the adversary as many patients as controls. Otherwise, where corpora differ
    # in their share of patients, the disease itself would betray the corpus and be trained away.
    corpus_weight = balanced(examples.route, examples.corpus, examples.label)
    corpus_weight[unlabelled] *= len(unlabelled) / max(n_drawn, 1)
    corpus_weight *= (n_labelled + n_drawn) / len(corpus_weight)
    label, corpus, route = (
        torch.tensor(column, dtype=torch.int64, device=device)
        for column in (examples.label, examples.corpus, examples.route)
    )
    label_weights, corpus_weights = (
        torch.tensor(weights, dtype=torch.float32, device=device)
        for weights in (label_weight, corpus_weight)
    )

    n_steps = -(-n_labelled // batch_size)
    losses = torch.zeros(epochs, 2, device=device)
    averages, n_averaged = [torch.zeros_like(value) for value in own], 0
    for epoch in range(epochs):
        rate = learning_rate * RATE_DECAY**epoch
        # Even batches: a last one of two or three rows would take a full step on noise.
        known, unknown = (
            torch.from_numpy(rows).to(device).tensor_split(n_steps)
            for rows in (
                order.permutation(n_labelled),
                unlabelled_order.permutation(unlabelled)[:n_drawn],
            )
        )
        for step, (rows, more) in enumerate(zip(known, unknown, strict=True)):
            batch = torch.cat([rows, more]) if n_drawn else rows
            features = network.trunk(*examples.inputs(batch), noise)
            routes = route[batch]
            logits = network.detector(features[: len(rows)], routes[: len(rows)], noise)
            loss = _cross_entropy(logits, label[rows], label_weights[rows])
            losses[epoch, 0] += loss.detach()
            if adversary:
                share = ramp((epoch + step / n_steps) / epochs) if ramped else 1
                logits = adversary(
                    reverse_gradient(features, strength * share), routes, adversary_noise
                )
                corpus_loss = _cross_entropy(logits, corpus[batch], corpus_weights[batch])
                losses[epoch, 1] += corpus_loss.detach()
                loss = loss + corpus_loss
            gradients = torch.autograd.grad(loss, own + opposed)
            _descend(own, gradients[: len(own)], rate, weight_decay)
            _descend(opposed, gradients[len(own) :], rate * speed, 0)
            if steadied and epoch >= epochs // 2:
                n_averaged += 1
                _blend(averages, own, 1 / n_averaged)
        if not losses[epoch].isfinite().all():
            raise PdembedError(
                f"Training diverged in epoch {epoch + 1}. Lower learning_rate ({learning_rate}) "
                f"or strength ({strength})."
            )
    if steadied:
        _blend(own, averages, 1)
    return losses.cpu().numpy() / n_steps * [1, 1 if adversary else np.nan]


def _cross_entropy(logits: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
    return functional.cross_entropy(logits, classes, reduction="none") @ weights / len(weights)


@torch.no_grad()
def _descend(
    values: Sequence[Tensor], gradients: Sequence[Tensor], rate: float, decay: float
) -> None:
    # torch.optim would import the compiler, which takes longer than a head takes to fit.
    for value, gradient in zip(values, gradients, strict=True):
        if decay and value.ndim > 1:
            gradient = gradient.add(value, alpha=decay)
        value.sub_(gradient, alpha=rate)


@torch.no_grad()
def _blend(values: Sequence[Tensor], others: Sequence[Tensor], share: float) -> None:
    for value, other in zip(values, others, strict=True):
        value.lerp_(other, share)
