import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

from pdembed.backbone.packing import Packing

LENGTHS = np.array([3, 1, 17, 32, 5])


def by_hand(query, key, value):
    clips = zip(
        *(part.double().split(LENGTHS.tolist()) for part in (query, key, value)), strict=True
    )
    return torch.cat(
        [
            torch.einsum("hqk,khd->qhd", torch.einsum("qhd,khd->hqk", q, k).softmax(-1), v)
            for q, k, v in clips
        ]
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.06)])
@pytest.mark.parametrize("way", ["attend", "_attend_masked"])
def test_attention_stays_within_each_clip(way, dtype, tolerance):
    parts = torch.randn(3, LENGTHS.sum(), 2, 8, generator=torch.Generator().manual_seed(0)).to(
        dtype
    )
    attended = getattr(Packing(LENGTHS, torch.device("cpu")), way)(*parts)
    np.testing.assert_allclose(attended.double(), by_hand(*parts), atol=tolerance)


def test_flash_attention_is_one_call_that_torch_accepts(monkeypatch):
    """Fake tensors check the call's form where there is no GPU to run it."""
    packing = Packing(LENGTHS, torch.device("cpu"))
    packing.device = torch.device("cuda")
    monkeypatch.setattr("pdembed.backbone.packing._has_flash_attention", lambda query: True)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.inference_mode():
        query = torch.empty(LENGTHS.sum(), 2, 8, dtype=torch.float16)
        assert packing.attend(query, query, query).shape == query.shape


def test_pooling_equals_numpy_despite_a_large_offset():
    frames = np.random.default_rng(0).normal(300, 0.1, (LENGTHS.sum(), 4)).astype(np.float32)
    mean, std = Packing(LENGTHS, torch.device("cpu")).pool(torch.tensor(frames))
    clips = np.split(frames.astype(float), LENGTHS.cumsum()[:-1])
    np.testing.assert_allclose(mean, [clip.mean(0) for clip in clips], rtol=1e-6)
    np.testing.assert_allclose(std, [clip.std(0) for clip in clips], atol=1e-4)
