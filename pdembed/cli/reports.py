"""The commands that end in a report. A command's docstring is its help."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pdembed
from pdembed.cli.choices import client_of, head_of, rows_of, taken
from pdembed.cli.csv_files import scores_for
from pdembed.errors import PdembedError


def demo(out: str, **options: Any) -> None:
    """Run a whole study on synthetic voices, in under a minute."""
    from pdembed.synthetic import write_corpora

    folder = _folder(out)
    print(
        "Generating three synthetic corpora, and embedding them with the real backbone.", flush=True
    )
    manifests = write_corpora(folder / "corpora", n_speakers=60)
    # Only the layers that the default head reads.
    data = pdembed.extract(manifests, folder / "synthetic.h5", layers=range(5), **options)
    print(data, end="\n\n", flush=True)
    target, progress = data.meta["corpus"].iloc[-1], options.get("progress", True)
    _show(
        pdembed.transfer_study(
            data, target, head=pdembed.HeadClassifier(), n_speakers=8, progress=progress
        ),
        folder,
    )
    print("These voices are synthetic: the results say nothing about Parkinson's disease.")


def audit(**options: Any) -> None:
    """Check whether age, sex or the recording conditions give the label away."""
    _run(lambda data, head, **more: pdembed.audit(data, **more), **options)


def evaluate(model: str | None = None, scores: str | None = None, **options: Any) -> None:
    """Find out how well a model does within your data, and whether that is more than age."""

    def run(data: pdembed.Embeddings, head: Any, **more: Any) -> Any:
        if model or scores:
            kept = taken(more, "by", "prevalence", "random_state")
            if more or (model and (scores or head)):
                raise PdembedError(
                    "--model and --scores fit nothing, so they take no flags about heads or folds."
                )
            given, data = (
                scores_for(data, scores) if scores else (pdembed.load_model(str(model)), data)
            )
            return pdembed.evaluate(given, data, outcome=getattr(head, "outcome", "label"), **kept)
        outcome = getattr(head, "outcome", "label")
        known = [
            name for name in ("age", "sex") if name != outcome and data.meta[name].nunique() > 1
        ]
        more.setdefault("over", known if more.get("n_splits") != 2 else ())
        return pdembed.cross_evaluate(head, data, **more)

    _run(run, **options)


def study(**options: Any) -> None:
    """Carry a model from some corpora to another, and see what a few labelled speakers add."""
    _run(pdembed.transfer_study, **options)


def added_value(**options: Any) -> None:
    """Measure what the voice tells beyond age and sex."""
    _run(pdembed.added_value, **options)


def reliability(between: str = "visit", **options: Any) -> None:
    """Measure how well a speaker's score repeats between visits or takes."""
    _run(
        lambda data, head, **more: pdembed.reliability(
            pdembed.cross_evaluate(head, data, **more), between
        ),
        **options,
    )


def robustness(noise: str | None = None, rooms: str | None = None, **options: Any) -> None:
    """Find out whether a model survives noise, rooms, telephones and codecs."""
    from pdembed.studies.robustness.api import usual_conditions

    own, conditions = taken(options, "robust"), usual_conditions(noise, rooms)
    _run(partial(pdembed.robustness_study, conditions=conditions, **own), **options)


def explain(measures: str, progress: bool = True, **options: Any) -> None:
    """Relate a model's scores to jitter, shimmer and the other clinical measures."""

    def run(data: pdembed.Embeddings, head: Any, **more: Any) -> Any:
        measured = pdembed.acoustic_features(data, measures, progress=progress)
        return pdembed.explain(pdembed.cross_evaluate(head, data, **more), measured)

    _run(run, **options)


def compare(cache: str, out: str, other: str | None = None, **options: Any) -> None:
    """Compare two backbones, heads or sets of features on the same speakers."""
    changes = {
        name.removeprefix("other_"): value
        for name, value in taken(options, "other_head", "other_features").items()
    }
    if not other and not changes:
        raise PdembedError(
            "Name what to compare with: a second cache, --other-head or --other-features."
        )
    folder, results = _folder(out), []
    for own, flags in ((cache, dict(options)), (other or cache, options | changes)):
        data = rows_of(own, flags)
        results.append(pdembed.cross_evaluate(head_of(data, flags), data, **flags))
    _show(pdembed.compare(*results), folder)


def permutation_test(**options: Any) -> None:
    """Test a model against labels that are shuffled between speakers."""
    _run(lambda data, head, **more: pdembed.permutation_test(head, data, **more), **options)


def adversarial(out: str, network: str | None = None, **options: Any) -> None:
    """Compare domain-adversarial training with its plain twin. A rerun resumes."""
    settings = taken(options, "epochs", "max_segments", "device")
    if not network and settings.keys() - {"epochs"}:
        raise PdembedError("--max-segments and --device need a --network.")
    settings["random_state"] = None  # So that the study's seed reaches the model.
    model = (
        pdembed.SpectrogramClassifier(network, **settings)
        if network
        else pdembed.AdversarialHeadClassifier(**settings)
    )
    checkpoints = Path(out, "checkpoints")
    _run(
        lambda data, head, **more: pdembed.adversarial_study(
            data, head=model, checkpoints=checkpoints, **more
        ),
        out=out,
        **options,
    )


def _run(
    run: Callable[..., Any], cache: str, out: str, scheduler: str | None = None, **options: Any
) -> None:
    from joblib import parallel_config

    data = rows_of(cache, options)
    head, folder = head_of(data, options), _folder(out)
    with (
        client_of(scheduler) as client,
        parallel_config("dask", n_jobs=-1) if client else nullcontext(),
    ):
        _show(run(data, head=head, **options), folder)


def _show(result: Any, folder: Path) -> None:
    try:
        print(result, flush=True)
    finally:  # A reader such as head may stop early, and the report is still wanted.
        page = result.save(folder)
    print(f"\nThe report is {page}")


def _folder(out: str) -> Path:
    """Make the output folder first, so that a bad name costs no waiting."""
    from pdembed.report.page import require_report_folder

    folder = Path(out).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PdembedError(
            f"Cannot make the folder {out}: {error.strerror}. Choose another --out."
        ) from error
    require_report_folder(folder)
    return folder
