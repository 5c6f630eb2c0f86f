import numpy as np
import pytest
import torch
import transformers

from pdembed import ClipRecipe, PdembedError
from pdembed.audio import make_clip
from pdembed.backbone import kernels
from pdembed.backbone.checkpoint import find_checkpoint
from pdembed.backbone.identity import DEFAULT_BACKBONE
from pdembed.backbone.packed import PackedModel
from pdembed.backbone.runner import Backbone

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
XLSR = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}


def reference(folder, waveforms, normalise=True):
    """Pool what transformers gives in float32 for each clip alone."""
    model = transformers.AutoModel.from_pretrained(folder).eval()
    if model.config.do_stable_layer_norm:  # Older releases put it into the last hidden state.
        model.encoder.layer_norm = torch.nn.Identity()
    extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=normalise)
    pooled = []
    for waveform in waveforms:
        inputs = extractor(waveform, sampling_rate=16000, return_tensors="pt").input_values
        with torch.no_grad():
            states = torch.cat(model(inputs, output_hidden_states=True).hidden_states).numpy()
        pooled.append(np.stack([states.mean(1), states.std(1)], 1))
    return np.stack(pooled, 2)


def worst_cosine(a, b):
    a, b = a.astype(float), b.astype(float)
    return ((a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)).min()


def noises(*lengths):
    rng = np.random.default_rng(0)
    return [rng.normal(0.02, rng.uniform(0.01, 0.3), n).astype(np.float32) for n in lengths]


@pytest.fixture(scope="module")
def real(real_data):
    files = [
        *sorted(real_data.glob("ah/*/*.wav"))[::9],
        *sorted(real_data.glob("voiced/audio/*"))[::30],
        *sorted(real_data.glob("svd/audio/*"))[::120],
        # Steady vowels, whose spread is easily lost to rounding.
        real_data / "voiced/audio/voice059.flac",
        real_data / "svd/audio/948-a_n.flac",
    ]
    clips = [make_clip(file, ClipRecipe(), vowel=True).waveform for file in files]
    speech = min(real_data.glob("mdvr_kcl_excerpts/*"))
    clips.append(make_clip(speech, ClipRecipe(stitch=True), vowel=False).waveform)
    checkpoint = find_checkpoint(DEFAULT_BACKBONE)
    return checkpoint, clips, reference(checkpoint.folder, clips)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("precision", "least"), [("auto", 0.99), ("float32", 0.9999)])
def test_real_audio_matches_transformers_in_every_layer(real, precision, least, device):
    checkpoint, clips, expected = real
    backbone = Backbone(checkpoint, range(13), precision=precision, device=device)
    assert worst_cosine(backbone(clips), expected) >= least
    assert worst_cosine(backbone(clips[::-3]), expected[:, :, ::-3]) >= least


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("model_type", "settings", "packed"),
    [
        ("wav2vec2", {}, True),
        ("wav2vec2", XLSR, True),
        (
            "wav2vec2",
            {"conv_bias": True, "num_conv_pos_embeddings": 7, "layer_norm_eps": 0.1},
            True,
        ),
        (
            "wav2vec2",
            {"conv_dim": (8, 16, 8), "conv_kernel": (20, 9, 5), "conv_stride": (8, 2, 3)},
            True,
        ),
        ("hubert", {}, True),
        ("hubert", XLSR | {"feat_proj_layer_norm": False}, True),
        ("hubert", {"conv_pos_batch_norm": True}, False),
        ("wav2vec2", {"hidden_act": "relu"}, False),
        ("wav2vec2", XLSR | {"adapter_attn_dim": 8}, False),
        ("wavlm", {}, True),
        ("wavlm", XLSR | {"num_buckets": 16, "max_bucket_distance": 30}, True),
    ],
)
def test_every_architecture_matches_transformers(
    make_backbone, model_type, settings, packed, device
):
    folder = make_backbone(model_type, **settings)
    clips = noises(400, 719, 720, 16000, 401, 31999)
    expected = reference(folder, clips)
    for layers in ([0, 1, 2, 3, 4], [2], [0]):
        backbone = Backbone(find_checkpoint(folder), layers, precision="float32", device=device)
        np.testing.assert_allclose(backbone(clips), expected[layers], atol=2e-3, rtol=1e-3)
    assert device == "cuda" or isinstance(backbone._model, PackedModel) == packed


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("fused", [True, False])
def test_public_and_fused_operators_agree(tiny_backbone, monkeypatch, precision, fused):
    if not fused:
        monkeypatch.setattr(kernels, "has_fused_operators", lambda: False)
    elif precision == "float32":  # They work on any x86 CPU, but are chosen only with AVX-512.
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    clips = noises(8000, 3000, 330_000)
    backbone = Backbone(find_checkpoint(tiny_backbone), range(5), precision=precision, device="cpu")
    assert worst_cosine(backbone(clips), reference(tiny_backbone, clips)) > 0.999


@pytest.mark.parametrize("seed", range(4))
def test_a_clip_does_not_hear_its_neighbours(tiny_backbone, seed):
    clips = noises(*np.random.default_rng(seed).integers(400, 40000, 6))
    backbone = Backbone(find_checkpoint(tiny_backbone), range(5), precision="float32")
    alone = np.concatenate([backbone([clip]) for clip in clips], axis=2)
    np.testing.assert_allclose(backbone(clips), alone, atol=1e-4)


def test_the_checkpoint_decides_whether_waveforms_are_normalised(make_backbone):
    folder = make_backbone(**XLSR)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(folder)
    clips = noises(5000)
    pooled = Backbone(find_checkpoint(folder), range(5), precision="float32")(clips)
    np.testing.assert_allclose(pooled, reference(folder, clips, normalise=False), atol=1e-3)
    assert not np.allclose(pooled, reference(folder, clips), atol=1e-3)


@pytest.mark.parametrize("form", ["bin", "shards", "with a task head"])
def test_other_forms_of_checkpoint_load(tiny_backbone, tmp_path, form):
    model = transformers.AutoModel.from_pretrained(tiny_backbone)
    if form == "bin":
        model.config.save_pretrained(tmp_path)
        torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    elif form == "shards":
        model.save_pretrained(tmp_path, max_shard_size="40KB")
    else:
        transformers.Wav2Vec2ForCTC.from_pretrained(tiny_backbone).save_pretrained(tmp_path)
    clips = noises(5000)
    pooled = Backbone(find_checkpoint(tmp_path), range(5), precision="float32")(clips)
    np.testing.assert_allclose(pooled, reference(tiny_backbone, clips), atol=1e-3)


def test_only_the_blocks_that_are_needed_are_built(tiny_backbone):
    assert len(Backbone(find_checkpoint(tiny_backbone), [1, 2], device="cpu")._model._blocks) == 2


def test_a_batch_shrinks_after_running_out_of_memory(tiny_backbone):
    backbone = Backbone(find_checkpoint(tiny_backbone), range(5), precision="float32")
    clips, model, failures = noises(*[4000] * 8), backbone._model, []
    expected = backbone(clips)

    def small_device(waveforms):
        if sum(map(len, waveforms)) > 9000:
            failures.append(len(waveforms))
            raise torch.OutOfMemoryError
        return model(waveforms)

    backbone._model = small_device
    for _ in range(2):
        np.testing.assert_allclose(backbone(clips), expected, atol=1e-4)
    assert failures == [8, 4]
    with pytest.raises(PdembedError, match="too little memory for one clip"):
        backbone(noises(10000))


@pytest.mark.parametrize("model_type", ["wav2vec2", "wavlm"])
def test_damaged_weights_are_named(make_backbone, model_type):
    weights = make_backbone(model_type) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(PdembedError, match="cannot be read"):
        Backbone(find_checkpoint(weights.parent), [1])


def test_a_gpu_that_is_not_there_is_named(tiny_backbone):
    with pytest.raises(PdembedError, match="torch sees"):
        Backbone(find_checkpoint(tiny_backbone), [1], device="cuda:99")
