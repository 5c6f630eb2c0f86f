"""The commands that save a model and use one. A command's docstring is its help."""

import sys
from typing import Any

import pdembed
from pdembed.cli.choices import head_of, rows_of, taken
from pdembed.cli.csv_files import csv_writer
from pdembed.errors import PdembedError

# The AUROC on clean audio that robustness may cost unasked.
_MOST_COST = 0.01


def train(
    cache: str,
    out: str,
    corpus: list[str] | None = None,
    adapt: str | None = None,
    prevalence: float | None = None,
    robust: bool | None = None,
    **options: Any,
) -> None:
    """Fit a head, choose its threshold and test it on three separate sets of speakers; save it."""
    from pdembed.heads.files import require_model_path
    from pdembed.studies.crossing import labelled

    require_model_path(out)
    seed, data = taken(options, "random_state"), rows_of(cache, options)
    target = data.select(corpus=adapt) if adapt else None
    data = data.select(corpus=corpus) if corpus else data
    if adapt and (data.meta["corpus"] == adapt).any():
        data = data.exclude(corpus=adapt)
    name, head = (
        options.get("head"),
        head_of(data, options | {"robust": bool(robust)}) or pdembed.HeadClassifier(),
    )
    if isinstance(head, pdembed.EstimatorHead):
        raise PdembedError(
            f"The {name} head cannot be saved without pickle. Use it with evaluate or study."
        )
    if adapt and not head.uses_adapt and prevalence is None:
        raise PdembedError(
            f"The {name or 'regressor'} head makes no use of --adapt. Leave one of them out."
        )
    outcome = head.outcome_in(data)
    data, notes = labelled(data, outcome)
    training, validation, test = data.split(**seed)
    # Between corpora a robust head has done worse, so with --adapt it must be asked for.
    wanted = not adapt if robust is None else robust
    if wanted and isinstance(head, pdembed.HeadClassifier) and data.backbone:
        training = _with_copies(head, training, notes, options.get("progress", True))
    head.fit(training, validation=validation, adapt=target, prevalence=prevalence).save(out)
    print(*notes, pdembed.evaluate(head, test) if len(test) else "No test speakers.", sep="\n")
    known = (
        adapt if prevalence is not None else head.corpora_[0] if len(head.corpora_) == 1 else "NAME"
    )
    print(
        f"\nSaved {out}. Score new recordings with: pdembed predict {out} FILE... --corpus {known}"
    )


def _with_copies(
    head: Any, training: "pdembed.Embeddings", notes: list[str], progress: bool
) -> "pdembed.Embeddings":
    """Make the head robust, since it will meet new recordings, unless that costs too much."""
    from sklearn.base import clone

    from pdembed.audio.conditions import TRAINING_COPIES
    from pdembed.extraction.copies import with_copies
    from pdembed.heads import Rows

    rows, cost = Rows.of(training), 0.0
    layers = rows.choose_layers(head.layers, rows.default_layers())
    try:
        training = with_copies(training, TRAINING_COPIES, layers, progress=progress)
        if not head.robust:
            plain, robust = (
                pdembed.cross_evaluate(clone(head).set_params(robust=own), training, n_rounds=50)
                for own in (False, True)
            )
            cost = float(plain.auroc) - float(robust.auroc)
    except PdembedError as error:
        if head.robust:
            raise
        notes.append(f"The head learned from clean recordings only. {error}")
        return training
    head.set_params(robust=head.robust or not cost > _MOST_COST)
    notes.append(
        "The head also learned from degraded copies; --no-robust turns that off."
        if head.robust
        else "The head learned from clean recordings only. Among the training speakers, degraded "
        f"copies cost {cost:.3f} of its AUROC; --robust uses them all the same."
    )
    return training


def predict(out: str | None = None, **options: Any) -> None:
    """Score recordings with a saved model."""
    inputs = [options["model"], *options["source"], options.get("participants")]
    write = csv_writer(
        out,
        "a table of scores from pdembed",
        lambda names: names[0] == "path" and names[-2:] == ["reason", "note"],
        inputs,
    )
    write(table := pdembed.predict(**options))
    scored = table.filter(regex="^score").notna().any(axis=1)
    shown = (
        table.assign(reason=table["reason"].mask(scored))
        .drop(columns=["corpus", "note"])
        .dropna(axis=1, how="all")
    )
    print(shown.round(3).astype(object).where(shown.notna(), "").to_string(index=False))
    for remarks in (table["reason"][scored], table["note"]):
        for remark, count in remarks.value_counts().items():
            print(
                f"{count:,} of {len(table):,} files: {str(remark).replace('corpus=', '--corpus')}",
                file=sys.stderr,
            )
    print("These scores are for research, never for diagnosis.", file=sys.stderr)
    if not scored.any():
        raise PdembedError("No file could be scored. The reason column says why.")
