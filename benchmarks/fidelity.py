"""The worst cosine with transformers in float32, each clip alone, over all real recordings."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import pdembed
from benchmarks.extraction import as_array, normalised, one_at_a_time, worst_cosine
from benchmarks.timing import print_table, real_data, real_embeddings
from pdembed.backbone.identity import DEFAULT_BACKBONE


def main():
    files = sorted(real_data().glob("mdvr_kcl_excerpts/*"))
    excerpts = pd.DataFrame({"path": files, "speaker": range(len(files)), "corpus": "mdvr_kcl"})
    sources = [real_embeddings().meta, excerpts]
    with tempfile.TemporaryDirectory() as folder:
        vectors, scores, alone = {}, {}, {}
        for precision in ("auto", "float32"):
            data = pdembed.extract(sources, Path(folder, precision), precision=precision)
            vectors[data.meta["precision"][0]] = as_array(data)
            scores[precision] = pdembed.cross_evaluate(None, data, by="corpus", n_rounds=50)
            sets = data.meta.dropna(subset="label")[["corpus", "task"]].drop_duplicates()
            alone[precision] = [
                pdembed.cross_evaluate(None, data.select(**own), n_rounds=50).auroc
                for own in sets.to_dict("records")
            ]
    with torch.inference_mode():
        clips = (normalised(data.clip(row)) for row in range(len(data)))
        exact = np.array(one_at_a_time(DEFAULT_BACKBONE, "cpu")(clips))
    rows = [
        {"corpus": corpus, "source rate": rate, "clips": len(own)}
        | {name: f"{worst_cosine(each[own], exact[own]):.6f}" for name, each in vectors.items()}
        for (corpus, rate), own in data.meta.groupby(["corpus", "source_rate"]).indices.items()
    ]
    print_table("Worst cosine over all layers, means and standard deviations", rows)
    shifts = np.subtract(*(own.predictions["score"] for own in scores.values()))
    changes = np.subtract(*(own.by("corpus")["auroc"] for own in scores.values()))
    largest = {"score": shifts.abs().max(), "a corpus's AUROC": changes.abs().max()}
    largest["the same, trained alone"] = np.abs(np.subtract(*alone.values())).max()
    print_table("The largest change from float32, out of fold", [largest])


if __name__ == "__main__":
    main()
