"""Run the studies on the real recordings: print the manual's tables, and redraw its figures.

The README's picture of the report needs Chromium.
"""

import os
import subprocess
from pathlib import Path

from matplotlib.figure import Figure
from scipy.special import logit

import pdembed
from benchmarks.timing import BUILD, print_table, real_embeddings
from pdembed import studies
from pdembed.report.text import readable

IMAGES = Path(__file__).parents[1] / "docs/images"


def seeds(vowels):
    rows = []
    for seed in range(6):
        table = studies.calibrated_transfer(studies.Setup(vowels, random_state=seed), "ah")
        row = table.query("model == 'mean of draws'").iloc[0]
        width = row["auroc_high"] - row["auroc_low"]
        rows.append({"seed": seed, "AUROC": row["auroc"], "width of its interval": width})
    print_table("Ah as the target, with a draw", rows)


def age(data):
    rows = []
    for name, own in {"Ah": data.select(corpus="ah"), "SVD read": data.select(task="read")}.items():
        for adjust in (None, ["age", "sex"]):
            result = pdembed.cross_evaluate(pdembed.HeadClassifier(adjust=adjust), own)
            controls = result.predictions.query("label == 0")
            log_odds = logit(controls["score"])
            rows.append(
                {
                    "data": name,
                    "adjusted": bool(adjust),
                    "AUROC": float(result.auroc),
                    "matched": result.matched["auroc"],
                    "controls' score with age": log_odds.corr(controls["age"]),
                    "gain": "" if adjust else f"{pdembed.added_value(own).gain}",
                }
            )
    print_table("Age", rows)


def pictures(vowels):
    ah = pdembed.cross_evaluate(pdembed.HeadClassifier(), vowels.select(corpus="ah"))
    ax = ah.plot(ax=Figure((5.5, 2.2), layout="constrained").add_subplot())
    ax.figure.savefig(IMAGES / "tutorial.png", dpi=130)
    page = pdembed.transfer_study(vowels, "ah", progress=False).save(BUILD / "report")
    options = ["--headless", "--disable-background-networking", "--hide-scrollbars"]
    options.append("--window-size=1200,600")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium has no sandbox for root.
        options.append("--no-sandbox")
    shot = f"--screenshot={IMAGES / 'report.png'}"
    subprocess.run(["chromium", *options, shot, page.as_uri()], check=True, capture_output=True)


def main():
    data = real_embeddings()
    vowels = data.select(task="vowel")  # The one task that all three corpora have.
    study = pdembed.transfer_study(vowels, progress=False)
    print_table("AUROC on each target", readable(study.headline).to_dict("records"))
    hypotheses = study.tables["hypotheses"].filter(regex="^(head|target|hypothesis|effect|verdict)")
    print_table("Hypotheses", readable(hypotheses).to_dict("records"))
    seeds(vowels)
    age(data)
    pictures(vowels)

    ax = study.plot_exposure("svd", ax=Figure((6.4, 3.5), layout="constrained").add_subplot())
    by_age = study.tables["baselines"].query("target == 'svd' and baseline == 'age alone'")["auroc"]
    ax.axhline(by_age.iloc[0], color="black", linestyle="--", linewidth=0.9, label="age alone")
    ax.set_title(
        "From Ah and VOICED to SVD vowels (voice disorders, not Parkinson's)", loc="left", size=10
    )
    ax.set_ylim(bottom=0.2)
    names = ["head of Ganatra (2026)", "pdembed's default head", "age alone"]
    ax.legend(
        ax.get_legend_handles_labels()[0],
        names,
        loc="lower right",
        ncols=3,
        fontsize=8,
        frameon=False,
    )
    ax.figure.savefig(IMAGES / "exposure.png", dpi=130)


if __name__ == "__main__":
    main()
