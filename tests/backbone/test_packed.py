import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pdembed.backbone import convolutions
from pdembed.backbone.checkpoint import find_checkpoint
from pdembed.backbone.kernels import Placement
from pdembed.backbone.wav2vec2 import Wav2Vec2
from pdembed.backbone.weights import Weights


class Operators(TorchDispatchMode):
    """Counts operators, and refuses one that mixes devices."""

    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        assert len({tensor.device for tensor in tensors if tensor.ndim}) <= 1, operator
        self.count += 1
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize(
    "settings", [{}, {"feat_extract_norm": "layer", "do_stable_layer_norm": True}]
)
def test_an_accelerator_runs_no_more_operators_for_more_clips(make_backbone, monkeypatch, settings):
    """The device "meta" takes a GPU's branches, and checks shapes and placement without one."""
    for sizes in (convolutions._TILE_FRAMES, convolutions._FIRST_LAYER_FRAMES):
        monkeypatch.setitem(sizes, "meta", sizes["cuda"])
    placement = Placement(torch.device("meta"), torch.float16)
    model = Wav2Vec2(Weights(find_checkpoint(make_backbone(**settings)), placement), range(5))
    counts = []
    for n_clips in (2, 30):
        clips = [np.zeros(5000 + 99 * number, np.float32) for number in range(n_clips)]
        with Operators() as operators, torch.no_grad():
            pooled = model(clips)
        assert (pooled.shape, pooled.dtype) == ((5, 2, n_clips, 32), torch.float32)
        counts.append(operators.count)
    assert counts[0] == counts[1]
