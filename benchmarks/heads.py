"""Time both heads against what a researcher would write instead."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from torch import nn

import pdembed
from benchmarks.timing import (
    paper_sized_meta,
    print_table,
    real_embeddings,
    seconds,
    synthetic_vectors,
)
from pdembed.backbone.identity import BackboneIdentity
from pdembed.heads import features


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


def sklearn_fit(X, y):
    regression = LogisticRegression(alpha=100, class_weight="balanced", max_iter=1000)
    return make_pipeline(StandardScaler(), regression).fit(X, y)


def early_features(data):
    mean, std = (
        np.mean([data.features(layer, stat) for layer in range(5)], axis=0)
        for stat in ("mean", "std")
    )
    return np.hstack([mean, np.log(std)])


def sklearn_from_embeddings(data):
    """Fit one regression per task group, on the default head's features."""
    X, vowel = early_features(data), (data.meta["task"] == "vowel").to_numpy()
    return [sklearn_fit(X[own], data.y[own]) for own in (vowel, ~vowel) if own.any()]


def synthetic_clips(n_clips):
    """Return synthetic clips of the paper's five corpora, with five layers.

    Their columns are correlated like a real layer's, whose k-th component has a variance of about
    1 / k. Uncorrelated noise would flatter any solver.
    """
    rng = np.random.default_rng(0)
    meta = paper_sized_meta(scale=-(-n_clips // 8247))
    speaker = meta.groupby(["corpus", "speaker"]).ngroup().to_numpy()
    order = rng.permutation(speaker.max() + 1)[speaker]
    meta = meta.iloc[np.sort(np.argsort(order, kind="stable")[:n_clips])]
    mixing = rng.standard_normal((768, 1536)) / np.sqrt(np.arange(1, 769))[:, None]
    X = synthetic_vectors(meta) @ (0.05 * mixing).astype(np.float32)
    means, stds = (
        np.broadcast_to(stat[:, None], (n_clips, 5, 768))
        for stat in (X[:, :768], np.exp(X[:, 768:]))
    )
    data = pdembed.Embeddings.from_arrays(means, meta, std=stds)
    backbone = BackboneIdentity(name="synthetic", revision="", fingerprint="", n_layers=4, dim=768)
    return replace(data, backbone=backbone)


def _row(label, ours, peer_name, peer, n_clips):
    repeats = 5 if n_clips < 5000 else 3 if n_clips < 20000 else 1
    mine, theirs = seconds(ours, repeats), seconds(peer, min(repeats, 3))
    # On few cores the peers' thread pools get in each other's way, so they keep their better time.
    with threadpool_limits(1):
        theirs = min(theirs, seconds(peer, repeats))
    return {
        "clips": f"{n_clips:,} {label}",
        "pdembed, s": mine,
        f"{peer_name}, s": theirs,
        "times faster": theirs / mine,
    }


def paper_head():
    head = pdembed.PaperHeadClassifier()
    rows = [
        _row("synthetic", partial(head.fit, data), "PyTorch", partial(torch_fit, data), len(data))
        for data in map(synthetic_clips, (200, 2200, 8247))
    ]
    print_table("The paper's head against a plain PyTorch loop: ten epochs", rows)


def default_head():
    head, peer = pdembed.HeadClassifier(), "scikit-learn"
    on_arrays, on_embeddings = [], []
    for n_clips in (None, 200, 2200, 8247, 82470):
        label = "synthetic" if n_clips else "real"
        data = synthetic_clips(n_clips) if n_clips else real_embeddings()
        X, y = early_features(data), data.y
        ours, theirs = partial(head.fit, X, y), partial(sklearn_fit, X, y)
        on_arrays.append(_row(label, ours, peer, theirs, len(data)))

        def first_fit(data=data):
            features._memories.clear()  # Or else only the first repeat would average the layers.
            head.fit(data)

        row = _row(label, first_fit, peer, partial(sklearn_from_embeddings, data), len(data))
        on_embeddings.append(row | {"pdembed again, s": seconds(partial(head.fit, data))})
    print_table(
        "One regression on 1,536 columns, against StandardScaler + LogisticRegression", on_arrays
    )
    print_table(
        "The default head from Embeddings; the peer fits no corpus's own regression", on_embeddings
    )


def main():
    paper_head()
    default_head()


if __name__ == "__main__":
    main()
