"""Files to cache, against other ways to get the same vectors. Model loading is timed apart.

Each peer is given the same files and cuts the same clips, so only the backbone differs.
"""

import argparse
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import soundfile
import torch
import transformers

import pdembed
from benchmarks.timing import BUILD, print_table, real_data, seconds
from pdembed.audio import SAMPLE_RATE, make_clip, read_mono
from pdembed.backbone.checkpoint import find_checkpoint
from pdembed.backbone.identity import DEFAULT_BACKBONE
from pdembed.backbone.kernels import Linear, Placement
from pdembed.backbone.runner import Backbone

# Files, their rate, and the range of their lengths in seconds.
WORKLOADS = {
    "mixed": (64, 16000, (1, 8)),
    "short": (96, 16000, (0.4, 0.9)),
    "long": (12, 16000, (8, 8)),
    "sources": (8, 44100, (180, 180)),
}
# Stitching keeps a file's length as its clip's, whatever pauses it holds.
RECIPE = pdembed.ClipRecipe(stitch=True)


def write_workload(folder, name, scale, synthetic):
    """Cut files from real speech, or from noise where only the time matters."""
    count, rate, (shortest, longest) = WORKLOADS[name]
    rng = np.random.default_rng(0)
    if synthetic:
        speech = rng.normal(0, 0.1, 200 * rate)
    else:
        sentences = sorted(real_data().glob("svd/audio/*phrase.flac"))
        speech = np.concatenate([read_mono(file, rate) for file in sentences])
    rows = []
    for number, length in enumerate(rng.uniform(shortest, longest, count * scale) * rate):
        start = rng.integers(len(speech) - int(length))
        rows.append(
            {"path": str(folder / f"{name}{number}.wav"), "speaker": number, "task": "read"}
        )
        soundfile.write(rows[-1]["path"], speech[start : start + int(length)], rate)
    return pd.DataFrame(rows)


def normalised(waveform):
    return (waveform - waveform.mean()) / np.sqrt(waveform.var() + 1e-7)


def clips_of(table):
    return [normalised(make_clip(path, RECIPE, vowel=False).waveform) for path in table["path"]]


def pooled(states):
    """Pool a clip's (layers, frames, dim) states as pdembed does."""
    states = torch.as_tensor(states).float()
    return torch.stack([states.mean(1), states.std(1, correction=0)], 1).cpu().numpy()


class HiddenStates(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, waveforms, mask=None):
        states = self.model(waveforms, mask, output_hidden_states=True).hidden_states
        return torch.stack(states, 1)


def random_backbone():
    """Save a model of the default backbone's shape, which takes just as long."""
    if not (folder := BUILD / "random-wav2vec2").exists():
        torch.manual_seed(0)
        transformers.Wav2Vec2Model(transformers.Wav2Vec2Config()).save_pretrained(folder)
    return str(folder)


def reference_model(backbone, device="cpu", dtype=torch.float32):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(find_checkpoint(backbone).folder, dtype=dtype)
    return HiddenStates(model).to(device).eval()


def one_at_a_time(backbone, device):
    model = reference_model(backbone, device)
    return lambda clips: [pooled(model(torch.tensor(clip)[None].to(device))[0]) for clip in clips]


def padded_batches(backbone, device):
    dtype = torch.float16 if device == "cuda" else torch.float32
    model = reference_model(backbone, device, dtype)

    def embed(clips):
        for start in range(0, len(clips), 16):
            batch = [torch.tensor(clip) for clip in clips[start : start + 16]]
            padded = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True)
            lengths = torch.tensor([len(clip) for clip in batch])
            mask = torch.arange(padded.shape[1]) < lengths[:, None]
            states = model(padded.to(device, dtype), mask.to(device))
            frames = model.model._get_feat_extract_output_lengths(lengths)
            yield from (pooled(own[:, :count]) for own, count in zip(states, frames, strict=True))

    return lambda clips: list(embed(clips))


def onnx_file(backbone):
    file = BUILD / f"{find_checkpoint(backbone).identity.fingerprint}.onnx"
    if not file.exists():
        BUILD.mkdir(exist_ok=True)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                reference_model(backbone),
                (torch.zeros(1, SAMPLE_RATE),),
                file,
                input_names=["waveform"],
                dynamic_axes={"waveform": {1: "samples"}},
                dynamo=False,
            )
    return str(file)


def onnx_runtime(backbone, device):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(onnx_file(backbone), options)
    return lambda clips: [pooled(session.run(None, {"waveform": c[None]})[0][0]) for c in clips]


def open_vino(backbone, device):
    # Without this module, OpenVINO takes a stub that sends nothing.
    sys.modules["openvino_telemetry"] = None
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.Core().compile_model(onnx_file(backbone), "CPU", settings)
    return lambda clips: [pooled(model(clip[None])[0][0]) for clip in clips]


PEERS = {
    "alone": ("transformers, float32, a clip at a time", one_at_a_time),
    "padded": ("transformers, padded batches of 16", padded_batches),
    "onnx": ("ONNX Runtime, float32", onnx_runtime),
    "openvino": ("OpenVINO, float32", open_vino),
}


def time_pdembed(table, folder, options, repeats):
    """Time extract into new caches, less the time that it spends loading the model."""
    times, loads = [], []

    def timed_load(*args, **kwargs):
        start = time.perf_counter()
        backbone = Backbone(*args, **kwargs)
        loads.append(time.perf_counter() - start)
        return backbone

    with patch("pdembed.backbone.runner.Backbone", timed_load):
        for _ in range(repeats):
            cache, start = Path(tempfile.mkdtemp(dir=folder), "cache.h5"), time.perf_counter()
            data = pdembed.extract(table, cache, recipe=RECIPE, progress=False, **options)
            times.append(time.perf_counter() - start - loads[-1])
    return data, float(np.median(times)), float(np.median(loads))


def as_array(data):
    layers = [[data.features(layer, stat) for stat in data.stats] for layer in data.layers]
    return np.transpose(layers, (2, 0, 1, 3))


def worst_cosine(a, b):
    a, b = np.asarray(a, float), np.asarray(b, float)
    return (np.vecdot(a, b) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)).min()


def flop(config, durations):
    """Count the multiplications and additions in the products that these clips need."""
    lengths = np.asarray(durations) * SAMPLE_RATE
    total, inputs, width = 0, 1, config["hidden_size"]
    layers = zip(config["conv_dim"], config["conv_kernel"], config["conv_stride"], strict=True)
    for outputs, kernel, stride in layers:
        lengths = (lengths - kernel) // stride + 1
        total, inputs = total + lengths.sum() * inputs * outputs * kernel, outputs
    position = width * config["num_conv_pos_embeddings"] / config["num_conv_pos_embedding_groups"]
    block = 4 * width + 2 * config["intermediate_size"] + 2 * lengths
    return 2 * (
        total + (lengths * width * (inputs + position + config["num_hidden_layers"] * block)).sum()
    )


def matrix_rate(precision):
    """Measure this CPU's best rate of matrix products, in FLOP/s."""
    placement = Placement(torch.device("cpu"), getattr(torch, precision))
    linear = Linear(torch.randn(3072, 768), None, placement)
    frames = torch.randn(1200, 768).to(placement.dtype)
    return 2 * 1200 * 768 * 3072 / min(seconds(lambda: linear(frames), 1) for _ in range(50))


def compare(table, folder, arguments):
    backbone, device, results = arguments.backbone, arguments.device, []
    for precision in arguments.precisions:
        options = {"backbone": backbone, "device": device, "precision": precision}
        data, took, load = time_pdembed(table, folder, options, arguments.repeats)
        used, durations = data.meta["precision"][0], data.meta["clip_duration"]
        extra = {}
        if device == "cpu" and used != "int8":
            share = flop(find_checkpoint(backbone).config, durations) / took / matrix_rate(used)
            extra = {"of the CPU's matrix rate": f"{share:.0%}"}
        results.append((f"pdembed, {used}", took, load, as_array(data), extra))
    if arguments.whole:
        options |= {"precision": arguments.precisions[0], "whole": True}
        data, took, load = time_pdembed(table[:1], folder, options, arguments.repeats)
        print(
            f"whole=True, one file: {data.meta['clip_duration'].sum() / took:.1f} times real time"
        )
    for peer in arguments.peers:
        name, build = PEERS[peer]
        start = time.perf_counter()
        embed = build(backbone, device)
        load, vectors = time.perf_counter() - start, []
        with torch.inference_mode():
            embed(clips_of(table[:1]))
            repeats = 1 if peer == "padded" else arguments.repeats
            took = seconds(lambda: vectors.append(embed(clips_of(table))), repeats)  # noqa: B023
        results.append((name, took, load, vectors[0], {}))
    exact = next((vectors for name, *_, vectors, _ in results if "float32" in name), None)
    exact = next((vectors for name, *_, vectors, _ in results if "at a time" in name), exact)
    return durations.sum(), [
        {
            "way": name,
            "times real time": durations.sum() / took,
            "time / pdembed's": took / results[0][1],
            "worst cosine": "" if exact is None else f"{worst_cosine(vectors, exact):.5f}",
            "model load (s)": load,
        }
        | extra
        for name, took, load, vectors, extra in results
    ]


def main(argv=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=PEERS)
    parser.add_argument("--precisions", nargs="+", default=["auto", "float32"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--whole", action="store_true", help="also time all of the first file")
    parser.add_argument("--synthetic", action="store_true", help="noise in place of real speech")
    parser.add_argument("--random-weights", action="store_true", help="download no backbone")
    arguments = parser.parse_args(argv)
    if arguments.random_weights:
        arguments.backbone = random_backbone()
    on_gpu = arguments.device == "cuda"
    if arguments.peers is None:
        arguments.peers = ["alone", "padded"] if on_gpu else list(PEERS)
    for name in arguments.workloads:
        with tempfile.TemporaryDirectory() as folder:
            table = write_workload(Path(folder), name, 50 if on_gpu else 1, arguments.synthetic)
            duration, rows = compare(table, folder, arguments)
        print_table(f"Extraction, {name}: {len(table)} files, {duration:.0f} s of clips", rows)


if __name__ == "__main__":
    main(None)
