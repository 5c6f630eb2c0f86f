import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from pdembed import LeakError, PaperHeadClassifier, PdembedError
from pdembed.heads import paper_steps


def as_row(norm, linear):
    parts = [norm.weight, norm.bias, linear.weight.diff(dim=0)[0], linear.bias.diff()]
    return torch.cat(parts).detach().numpy()


@pytest.mark.parametrize("n_first", [[5, 3, 7, 1], [8, 0, 0, 4, 8, 8]], ids=["mixed", "absent"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-5)])
def test_steps_equal_autograd(n_first, dtype, tolerance):
    torch.manual_seed(0)
    dim, size = 20, 8
    heads = nn.ModuleList(nn.ModuleList([nn.LayerNorm(dim), nn.Linear(dim, 2)]) for _ in range(2))
    heads.to(dtype)
    reference = torch.optim.Adam(heads.parameters(), lr=0.01)
    start = np.stack([as_row(*head) for head in heads])
    adam = paper_steps.Adam(start.copy(), 0.01)
    for first in n_first * 10:
        X, y = 2 * torch.randn(size, dim, dtype=dtype) + 1, torch.randint(2, (size,))
        mask = (torch.rand(size, dim) >= 0.2).to(dtype) / 0.8
        parts = zip(heads, (slice(first), slice(first, None)), strict=True)
        logits = [out(norm(X[own]) * mask[own]) for (norm, out), own in parts if len(X[own])]
        reference.zero_grad()
        nn.functional.cross_entropy(torch.cat(logits), y).backward()
        reference.step()
        adam.step(paper_steps.normalise(X.numpy().copy()), y.to(dtype).numpy(), first, mask.numpy())
    assert np.abs(adam.heads - start).max() > 0.05
    np.testing.assert_allclose(adam.heads, [as_row(*head) for head in heads], atol=tolerance)
    scores = paper_steps.log_odds(adam.heads[0], paper_steps.normalise(X.numpy().copy()))
    expected = heads[0][1](heads[0][0](X)).diff()[:, 0].detach()
    np.testing.assert_allclose(scores, expected, atol=10 * tolerance)


def test_an_epoch_gives_each_clip_once_to_its_own_head_with_dropout(clips, monkeypatch):
    data, batches = clips(n_speakers=50, dim=200), []
    monkeypatch.setattr(paper_steps.Adam, "step", lambda _, *batch: batches.append(batch))
    PaperHeadClassifier().fit(data)
    assert [len(rows) for rows, *_ in batches] == [64, 64, 22] * 10
    X = torch.layer_norm(torch.tensor(data.features(-1)), [200]).numpy()
    picked = [np.argmax(rows @ X.T, axis=1) for rows, *_ in batches]
    assert sorted(np.concatenate(picked[:3])) == list(range(150))
    assert set(picked[0]) != set(picked[3])
    for numbers, (rows, y, n_first, _) in zip(picked, batches, strict=True):
        np.testing.assert_allclose(rows, X[numbers], atol=1e-5)
        assert np.array_equal(y, data.y[numbers])
        assert np.array_equal(data.meta["task"][numbers] == "vowel", np.arange(len(y)) < n_first)
    masks = np.concatenate([batch[3] for batch in batches])
    assert np.unique(masks).tolist() == [0, 1.25]
    assert np.mean(masks == 0) == pytest.approx(0.2, abs=0.01)
    assert len(np.unique(masks, axis=0)) > 0.95 * len(masks)


@pytest.mark.parametrize("seed", range(6))
def test_it_keeps_the_best_epoch_and_stops_after_two_without_a_better(clips, seed):
    train, validation = clips(signal=0.7), clips(first=50, signal=0.7)
    options = {"random_state": seed, "learning_rate": 0.05}
    best, best_auroc, waited = None, -1, 0
    for epochs in range(1, 11):
        head = PaperHeadClassifier(max_epochs=epochs, **options).fit(train)
        scores = head.decision_function(validation)
        if (auroc := roc_auc_score(validation.y, scores)) > best_auroc + 1e-12:
            best, best_auroc, waited = scores, auroc, 0
        elif (waited := waited + 1) == 2:
            break
    head = PaperHeadClassifier(**options).fit(train, validation=validation)
    assert np.array_equal(head.decision_function(validation), best)


def test_the_seed_decides_the_fit_and_the_last_mean_is_read(clips):
    data = clips()
    heads = [PaperHeadClassifier(seed).fit(data) for seed in (1, 1, 2)]
    first, again, other = (head.decision_function(data) for head in heads)
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
    assert (heads[0].layers_, heads[0].stats_) == ((4,), ("mean",))


def test_init_is_the_start_and_what_it_saw_counts_as_seen(clips):
    sources, draw = clips(), clips("b", tasks=["vowel"])
    base = PaperHeadClassifier(1).fit(sources)
    before = base.decision_function(sources)
    tuned = PaperHeadClassifier(2, learning_rate=1e-6).fit(draw, init=base)
    np.testing.assert_allclose(tuned.decision_function(sources), before, atol=1e-3)
    assert not np.array_equal(tuned.decision_function(sources), before)
    assert np.array_equal(base.decision_function(sources), before)
    assert tuned.routes_ == ("vowel", "other")
    assert tuned.seen(sources + draw).all()
    with pytest.raises(LeakError):
        PaperHeadClassifier().fit(draw, validation=sources, init=base)
    with pytest.raises(PdembedError, match="Give both the same"):
        PaperHeadClassifier(layers=1).fit(draw, init=base)
