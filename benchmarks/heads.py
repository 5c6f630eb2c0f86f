"""Time both heads against what a researcher would write instead, on synthetic vectors."""

import copy

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import pdembed
from benchmarks.timing import paper_sized_meta, print_table, seconds, synthetic_vectors


class TorchHeads(nn.Module):
    """The paper's two heads, for vowels (0) and other tasks (1)."""

    def __init__(self, dim):
        super().__init__()
        self.heads = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(dim), nn.Dropout(0.2), nn.Linear(dim, 2)) for _ in range(2)
        )

    def forward(self, X, route):
        logits = X.new_zeros(len(X), 2)
        for number, head in enumerate(self.heads):
            if (own := route == number).any():
                logits[own] = head(X[own])
        return logits


def _tensors(data):
    route = (data.meta["task"] != "vowel").to_numpy(int)
    return torch.from_numpy(data.features(-1)), torch.tensor(route)


def _scores(model, X, route):
    with torch.no_grad():
        return model.eval()(X, route).softmax(dim=1)[:, 1].numpy()


def torch_scores(model, data):
    """Score clips with a model from `torch_fit`."""
    return _scores(model, *_tensors(data))


def torch_fit(train, validation=None, *, init=None, seed=1337):
    """Train the paper's heads in a plain PyTorch loop over vectors that are already in memory."""
    torch.manual_seed(seed)
    (X, route), y = _tensors(train), torch.tensor(train.y)
    held_out = None if validation is None else _tensors(validation)
    model = TorchHeads(X.shape[1]) if init is None else copy.deepcopy(init)
    adam = torch.optim.Adam(model.parameters(), lr=0.001)
    best, best_auroc, best_epoch = model, -1, 0
    for epoch in range(10):
        model.train()
        for batch in torch.randperm(len(X)).split(64):
            adam.zero_grad()
            nn.functional.cross_entropy(model(X[batch], route[batch]), y[batch]).backward()
            adam.step()
        if held_out is not None:
            auroc = roc_auc_score(validation.y, _scores(model, *held_out))
            if auroc > best_auroc:
                best, best_auroc, best_epoch = copy.deepcopy(model), auroc, epoch
            elif epoch - best_epoch >= 2:
                break
    return best


def sklearn_fit(train):
    """Fit a standardised logistic regression per task group, on the default head's features."""
    means, stds = (
        np.mean([train.features(layer, stat) for layer in (1, 2, 3)], axis=0)
        for stat in ("mean", "std")
    )
    X, vowel = np.hstack([means, stds]), (train.meta["task"] == "vowel").to_numpy()
    regression = LogisticRegression(C=0.01, class_weight="balanced", max_iter=1000)
    return [
        copy.deepcopy(make_pipeline(StandardScaler(), regression)).fit(X[own], train.y[own])
        for own in (vowel, ~vowel)
    ]


def synthetic_clips(n_clips):
    """Return about this many synthetic clips of the paper's five corpora, with four layers."""
    meta = paper_sized_meta(scale=-(-n_clips // 8247))
    speaker = meta.groupby(["corpus", "speaker"]).ngroup().to_numpy()
    order = np.random.default_rng(0).permutation(speaker.max() + 1)[speaker]
    meta = meta.iloc[np.sort(np.argsort(order, kind="stable")[:n_clips])]
    means, stds = (
        np.broadcast_to(synthetic_vectors(meta, random_state=seed)[:, None], (n_clips, 4, 768))
        for seed in (0, 1)
    )
    return pdembed.Embeddings.from_arrays(means, meta, std=stds)


def _compare(title, peer_name, head, peer, sizes):
    rows = []
    for n_clips in sizes:
        data = synthetic_clips(n_clips)
        repeats = 5 if n_clips < 5000 else 3 if n_clips < 20000 else 1
        ours = seconds(lambda data=data: head.fit(data), repeats)
        theirs = seconds(lambda data=data: peer(data), repeats)
        rows.append(
            {
                "clips": f"{n_clips:,}",
                "pdembed, s": ours,
                f"{peer_name}, s": theirs,
                "times faster": theirs / ours,
            }
        )
    print_table(title, rows)


def main():
    _compare(
        "The paper's head: ten epochs",
        "PyTorch loop",
        pdembed.PaperHeadClassifier(),
        torch_fit,
        (200, 2200, 22000),
    )
    _compare(
        "The default head: one fit",
        "StandardScaler + LogisticRegression",
        pdembed.HeadClassifier(),
        sklearn_fit,
        (200, 2200, 8247, 82470),
    )


if __name__ == "__main__":
    main()
