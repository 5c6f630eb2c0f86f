"""Measure the adversarial head and the three networks on the real Ah, SVD and VOICED vowels.

python -m benchmarks.adversarial_real [head] [2d-cnn] [time-cnn-lstm] [1d-cnn]

The networks take about 20 minutes of one core together. Reports and finished fits are kept in
build/adversarial, so a second run only prints. Only Ah is about Parkinson's disease.
"""

import sys
from pathlib import Path

import pandas as pd

import pdembed
from benchmarks.timing import print_table, real_embeddings
from pdembed.adversarial.spectrogram import NETWORKS
from pdembed.report.text import readable

FOLDER = Path(__file__).parents[1] / "build/adversarial"
RUN = ["model", "pretrained"]


def study(name):
    """Half of SVD's speakers pretrain; every model is tested on the same other speakers."""
    vowels = real_embeddings().select(task="vowel")
    model = None
    if name != "head":
        model = pdembed.SpectrogramClassifier(name, epochs=20, max_segments=5)
    result = pdembed.adversarial_study(
        vowels,
        head=model,
        pretrain=vowels.select(corpus="svd").split((0.5, 0.5))[0],
        n_splits=5,
        checkpoints=FOLDER / "checkpoints",
    )
    result.save(FOLDER / name)
    return result


def show(title, table):
    print_table(title, readable(table).to_dict("records"))


def main(names=()):
    results = {name: study(name).tables for name in names or ("head", *NETWORKS)}

    def joined(table):
        tables = {name: own[table].drop(columns="task") for name, own in results.items()}
        return pd.concat(tables, names=["model"]).reset_index("model")

    show("Speakers", next(iter(results.values()))["corpora"].drop(columns="task"))
    for test, own in joined("summary").groupby("test"):
        show(f"Mean AUROC: {test}", own.drop(columns="test").dropna(axis=1, how="all"))

    metrics = joined("metrics").query("test == 'folds' and training != 'within'")
    wide = {}
    for corpus, own in metrics.groupby("corpus"):
        for end in ("", "_low", "_high"):
            wide[corpus + end] = own.set_index([*RUN, "training"])[f"auroc{end}"]
    show("AUROC by corpus: folds", pd.DataFrame(wide).reset_index())

    features = joined("probe").drop(columns="chance").set_index([*RUN, "training"])
    for table, columns in {"kl": ["kl"], "tcm": ["tcm", "unit_length_tcm"]}.items():
        features = features.join(joined(table).groupby([*RUN, "training"])[columns].mean())
    show("Corpus left in the features (means over classes and pairs)", features.reset_index())


if __name__ == "__main__":
    main(sys.argv[1:])
