"""Run the study on the real vowels: print the manual's tables and redraw its figure."""

from pathlib import Path

from matplotlib.figure import Figure

import pdembed
from benchmarks.timing import print_table, real_embeddings
from pdembed.report.text import readable

IMAGE = Path(__file__).parents[1] / "docs/images/exposure.png"


def main():
    data = real_embeddings()
    # The one task that all three corpora have.
    study = pdembed.transfer_study(data.select(task="vowel"), n_repeats=20, progress=False)
    whole = study.tables["pooled"].query("tested_on == 'whole target'")
    checks = pdembed.audit(data).table.query("flagged or check == 'embedding'")
    tables = {
        "AUROC on each target's test split": study.headline,
        "The pooled model on all of the target": whole.filter(
            regex="^(head|target|clips|auroc(_low|_high)?)$"
        ),
        "Hypotheses": study.tables["hypotheses"].filter(
            regex="^(head|target|hypothesis|effect|verdict)"
        ),
        "Audit of all tasks": checks.filter(regex="^(corpus|check|auroc|detail)"),
    }
    for title, table in tables.items():
        print_table(title, readable(table).to_dict("records"))

    ax = study.plot_exposure("svd", ax=Figure((6.4, 3.5), layout="constrained").add_subplot())
    age = study.tables["baselines"].query("target == 'svd' and baseline == 'age alone'")["auroc"]
    ax.axhline(age.iloc[0], color="black", linestyle="--", linewidth=0.9, label="age alone")
    ax.set_title(
        "From Ah and VOICED to SVD vowels (voice disorders, not Parkinson's)", loc="left", size=10
    )
    ax.set_ylim(bottom=0.2)
    names = ["the paper's head", "pdembed's default head", "age alone"]
    ax.legend(
        ax.get_legend_handles_labels()[0],
        names,
        loc="lower right",
        ncols=3,
        fontsize=8,
        frameon=False,
    )
    ax.figure.savefig(IMAGE, dpi=130)


if __name__ == "__main__":
    main()
