import numpy as np
import pytest
import torch

from benchmarks.adversarial import PlainTrunk
from pdembed.adversarial import networks
from pdembed.adversarial.balance import balanced
from pdembed.adversarial.layers import Block, drop, reverse_gradient
from pdembed.adversarial.spectrogram import NETWORKS
from pdembed.adversarial.training import Examples, generator, train


def trunk(name, dropout=0.0):
    seed = generator(0)
    if name == "1d-cnn":
        return networks.Cnn1d(32, dropout, seed)
    if name == "2d-cnn":
        return networks.Cnn2d(32, (4, 9), dropout, seed)
    return networks.TimeCnnLstm(32, (4, 9), 16, dropout, seed)


@pytest.mark.parametrize("strength", [0.0, 0.3, 2.0])
def test_reversal_gives_minus_strength_times_the_numerical_gradient(strength):
    x = torch.randn(6, dtype=torch.float64, generator=generator(1), requires_grad=True)

    def loss(values):
        return (values.sin() * values.flip(0)).sum()

    assert torch.equal(reverse_gradient(x, strength), x)
    loss(reverse_gradient(x, strength)).backward()
    steps = 1e-6 * torch.eye(6, dtype=torch.float64)
    numerical = torch.stack([loss(x + step) - loss(x - step) for step in steps]) / 2e-6
    torch.testing.assert_close(x.grad, -strength * numerical)


@pytest.mark.parametrize("name", NETWORKS)
def test_trunks_equal_stock_layers_in_values_gradients_and_running_statistics(name):
    ours, plain, seed = trunk(name).double(), PlainTrunk(name).double(), generator(2)
    pairs = []
    blocks = [module for module in ours.modules() if isinstance(module, Block)]
    for block, stock in zip(blocks, plain.blocks, strict=True):
        block.scale.data.normal_(generator=seed)  # Negative scales turn pooling upside down.
        block.shift.data.normal_(generator=seed)
        stock[-1].p = 0
        pairs += [
            (block.weight, stock[0].weight),
            (block.scale, stock[1].weight),
            (block.shift, stock[1].bias),
        ]
    for own, other in pairs:
        other.data = own.data.clone().reshape(other.shape)
    if name == "time-cnn-lstm":
        for way, suffix in enumerate(["l0", "l0_reverse"]):
            getattr(plain.lstm, f"weight_ih_{suffix}").data = ours.lstm.input_weight[way].T.data
            getattr(plain.lstm, f"weight_hh_{suffix}").data = ours.lstm.state_weight[way].T.data
            getattr(plain.lstm, f"bias_ih_{suffix}").data = ours.lstm.bias[way, 0].data
            getattr(plain.lstm, f"bias_hh_{suffix}").data.zero_()

    shape = (3, 2) if name == "time-cnn-lstm" else (6, 1)
    segments = 0.5 + torch.randn(*shape, 65, 41, dtype=torch.float64, generator=seed)
    mask = torch.ones(shape, dtype=torch.bool)
    outputs = ours(segments, mask, seed), plain(segments)
    torch.testing.assert_close(*outputs)
    for output in outputs:
        output.sin().sum().backward()
    for own, other in pairs:
        torch.testing.assert_close(own.grad.reshape(other.shape), other.grad)
    torch.testing.assert_close(ours(segments, mask), plain.eval()(segments))


@pytest.mark.parametrize("training", [False, True])
def test_padding_a_sequence_does_not_change_its_features(training):
    lstm, noise = trunk("time-cnn-lstm"), generator(3) if training else None
    padded = torch.randn(2, 7, 65, 41, generator=generator(4))
    mask = (torch.arange(7) < 3).expand(2, 7)
    short = lstm(padded[:, :3], mask[:, :3], noise)
    torch.testing.assert_close(lstm(padded, mask, noise), short)
    assert not torch.allclose(lstm(padded, torch.ones_like(mask), noise), short, atol=1e-3)


def test_dropout_drops_its_share_and_keeps_the_mean():
    ones = torch.ones(31, 7, 21, 33).to(memory_format=torch.channels_last)
    dropped = drop(ones, 0.2, generator(5))
    assert (dropped == 0).float().mean() == pytest.approx(0.2, abs=0.005)
    assert dropped.unique().tolist() == [0, 1.25]
    assert drop(ones, 0.2, None) is ones


def test_balanced_weights_give_each_corpus_and_each_class_in_it_an_equal_share():
    weights = balanced(np.array(list("aaaabb")), np.array([0, 0, 0, 1, 1, 1]))
    np.testing.assert_allclose(weights, [0.5, 0.5, 0.5, 1.5, 1.5, 1.5])


def test_the_plain_loop_is_torchs_sgd_with_the_papers_schedule():
    def network():
        seed = generator(6)
        return networks.Network(networks.DenseTrunk(5, 4, seed), 8, 1, 0.0, seed)

    x = torch.randn(12, 5, generator=generator(7))
    label, zeros = np.arange(12) % 2, np.zeros(12, int)
    ours, stock = network(), network()
    train(
        ours,
        Examples(lambda rows: (x[rows],), label, zeros, zeros),
        strength=0,
        ramped=False,
        epochs=5,
        batch_size=12,
        learning_rate=0.1,
        weight_decay=0,
        steadied=False,
        seed=0,
    )
    optimiser = torch.optim.SGD(stock.parameters(), 0.1)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.95)
    for _ in range(5):
        optimiser.zero_grad()
        logits = stock.detector(stock.trunk(x), torch.tensor(zeros))
        torch.nn.functional.cross_entropy(logits, torch.tensor(label)).backward()
        optimiser.step()
        schedule.step()
    torch.testing.assert_close(ours.state_dict(), stock.state_dict())
