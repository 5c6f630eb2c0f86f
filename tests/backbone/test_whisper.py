import numpy as np
import pytest
import torch
import transformers

from pdembed.backbone.checkpoint import find_checkpoint
from pdembed.backbone.runner import Backbone
from tests.audio.sounds import hiss, voice


def unpadded(folder, waveform):
    """Pool transformers' own layers, run on the clip's own length."""
    encoder = transformers.WhisperModel.from_pretrained(folder).encoder.eval()
    extractor = transformers.WhisperFeatureExtractor(encoder.config.num_mel_bins)
    mel = extractor(waveform, sampling_rate=16000, padding=False, return_tensors="pt")
    with torch.no_grad():
        gelu = torch.nn.functional.gelu
        frames = gelu(encoder.conv2(gelu(encoder.conv1(mel.input_features)))).mT
        states = [frames + encoder.embed_positions.weight[: frames.shape[1]]]
        for layer in encoder.layers:
            states.append(layer(states[-1], None))
        states = torch.cat([*states[:-1], encoder.layer_norm(states[-1])]).numpy()
    return np.stack([states.mean(1), states.std(1)], 1)


@pytest.mark.parametrize("n_mels", [80, 128])
def test_packed_clips_match_transformers_layers(tmp_path, n_mels):
    torch.manual_seed(0)
    sizes = {
        f"{part}_{name}": size
        for part in ("encoder", "decoder")
        for name, size in {"layers": 3, "attention_heads": 2, "ffn_dim": 48}.items()
    }
    model = transformers.WhisperModel(
        transformers.WhisperConfig(d_model=32, num_mel_bins=n_mels, **sizes)
    )
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(tmp_path)
    clips = [(voice(n) + hiss(n, level=-40)).astype("f4") for n in (0.31, 2, 0.505, 1.02)]
    pooled = Backbone(find_checkpoint(tmp_path), range(4), precision="float32")(clips)
    expected = np.stack([unpadded(tmp_path, clip) for clip in clips], 2)
    np.testing.assert_allclose(pooled, expected, atol=2e-3, rtol=1e-3)
