"""The GPU path's decisions, with mocks in place of a card."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pdembed.backbone import hardware, kernels, packing, runner
from pdembed.backbone.checkpoint import find_checkpoint
from pdembed.backbone.runner import Backbone

CLIPS = [np.random.default_rng(0).normal(size=6000).astype("f4")]


@pytest.fixture
def card(monkeypatch):
    def pretend(capability, built=("sm_75", "sm_80", "sm_90", "compute_90")):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(built))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: capability)

    return pretend


@pytest.mark.parametrize("capability", [(7, 5), (8, 6), (12, 0)])
def test_a_card_that_torch_has_code_for_is_taken(card, capability):
    card(capability)
    assert hardware.choose_device("auto").type == "cuda"


@pytest.mark.parametrize("capability", [(6, 1), (7, 0)])
def test_an_older_card_is_passed_over(card, capability):
    card(capability)
    with pytest.warns(UserWarning, match="no code for the GPU"):
        assert hardware.choose_device("auto").type == "cpu"


@pytest.mark.parametrize(("hip", "expected"), [(None, True), ("6.2", False)])
def test_flash_attention_is_only_for_nvidia(card, monkeypatch, hip, expected):
    card((9, 0))
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(torch.backends.cuda, "is_flash_attention_available", lambda: True)
    query = SimpleNamespace(is_cuda=True, dtype=torch.float16, shape=(64,), device="cuda")
    assert packing._has_flash_attention(query) == expected


def test_a_users_precision_settings_neither_reach_nor_break_the_backbone(tiny_backbone):
    backbone = Backbone(find_checkpoint(tiny_backbone), [1], precision="float32", device="cpu")
    model, switches, seen = (
        backbone._model,
        (torch.backends.cuda.matmul, torch.backends.cudnn.conv),
        [],
    )
    backbone._model = lambda clips: (
        seen.extend(own.fp32_precision for own in switches) or model(clips)
    )
    before = torch.backends.fp32_precision
    torch.backends.fp32_precision = "tf32"
    try:
        backbone(CLIPS)
        assert (seen, [own.fp32_precision for own in switches]) == (["ieee"] * 2, ["tf32"] * 2)
    finally:
        torch.backends.fp32_precision = before


@pytest.mark.parametrize(
    ("faults", "device", "precision", "n_warnings"),
    [
        ({}, "cuda", "auto", 0),
        ({"auto": "differs"}, "cuda", "float32", 1),
        ({"auto": "fails", "float32": "differs"}, "cpu", "auto", 2),
    ],
)
def test_a_gpu_must_first_agree_with_the_cpu(
    tiny_backbone, monkeypatch, recwarn, faults, device, precision, n_warnings
):
    load, loaded = Backbone._load, []

    def load_on_a_mock(self, device, precision):
        loaded.append((device.type, precision))
        load(self, torch.device("cpu"), "float32")
        model, fault = self._model, faults.get(precision) if device.type == "cuda" else None
        if fault == "fails":
            raise RuntimeError("no kernel image")
        self._model = lambda clips: model(clips).flip(-1) if fault else model(clips)

    monkeypatch.setattr(Backbone, "_load", load_on_a_mock)
    monkeypatch.setattr(runner, "choose_device", lambda _: torch.device("cuda"))
    Backbone(find_checkpoint(tiny_backbone), [1])
    assert loaded[-1] == (device, precision)
    assert sum("trial clip" in str(own.message) for own in recwarn) == n_warnings


@pytest.mark.skipif(not kernels.cpu_has_int8(), reason="this CPU has no int8 products")
def test_int8_is_faithful_and_deaf_to_neighbours(make_backbone):
    checkpoint = find_checkpoint(make_backbone(intermediate_size=64))
    clips = [CLIPS[0][:3000], 5 * CLIPS[0][1000:], CLIPS[0][::-1].copy()]
    exact, backbone = (
        Backbone(checkpoint, range(5), precision=own, device="cpu") for own in ("float32", "int8")
    )
    together = backbone(clips)
    assert 0 < np.abs(together - exact(clips)).max() < 0.05
    np.testing.assert_allclose(together[:, :, 1:2], backbone(clips[1:2]), atol=2e-3)
