"""Time the studies on a synthetic cache with the shape of the paper's Table 2.

``python -m benchmarks.studies`` runs every part; name some to run only those.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score

import pdembed
from benchmarks.timing import paper_sized_meta, print_table, seconds, synthetic_cache
from pdembed import studies
from pdembed.evaluation.intervals import Bootstrap
from pdembed.evaluation.metrics import BY_KIND
from pdembed.evaluation.scored import Scored

TARGET = "ewa_db"


def _row(job, ours, peer_name, theirs):
    return {
        "job": job,
        "pdembed, s": ours,
        "peer": peer_name,
        "peer, s": theirs,
        "ratio": theirs / ours,
    }


def metrics():
    """The sweep and the bootstrap, on the paper's 846 test clips."""
    rng = np.random.default_rng(0)
    speaker = np.arange(846) // 9
    y, sex = (speaker < 14).astype(int), np.where(speaker % 2, "F", "M")
    scores = rng.beta(2 + y, 3, (3, len(y)))

    def sklearn_sweep():
        for own in scores:
            for threshold in np.linspace(0.01, 0.99, 199):
                for code in "FM":
                    confusion_matrix(y[sex == code], own[sex == code] >= threshold)

    def bootstrap():
        rounds, scored = Bootstrap(2000), Scored.of(y, scores[0], speaker)
        return [rounds.estimate(scored, metric) for metric in BY_KIND["two"]]

    def sklearn_bootstrap():
        for _ in range(2000):
            rows = (9 * rng.integers(94, size=(94, 1)) + np.arange(9)).ravel()
            roc_auc_score(y[rows], scores[0, rows])
            average_precision_score(y[rows], scores[0, rows])
            confusion_matrix(y[rows], scores[0, rows] >= 0.5)

    sweep = seconds(lambda: pdembed.threshold_sweep(y, scores, sex).recommend(), 21)
    peer = "scikit-learn loop"
    rows = [
        _row("sweep, three seeds", sweep, peer, seconds(sklearn_sweep, 1)),
        _row(
            "2,000 bootstrap rounds, five metrics",
            seconds(bootstrap, 5),
            peer,
            seconds(sklearn_bootstrap, 1),
        ),
    ]
    print_table("Metrics of 846 clips", rows)


def _paper_experiments(data, head):
    setup = studies.Setup(data, head, protocol="split")
    for experiment in (studies.corpus_summary, studies.within_corpus, studies.zero_shot_matrix):
        experiment(setup)
    for experiment in (
        studies.pooled_transfer,
        studies.calibrated_transfer,
        studies.exposure_curve,
        studies.threshold_sweeps,
        studies.fair_thresholds,
        studies.task_breakdown,
        studies.forced_routing,
        studies.head_sensitivity,
        studies.score_histograms,
    ):
        experiment(setup, TARGET)


def paper():
    """The paper's experiments from a cache, against only their fits in a PyTorch loop."""
    from benchmarks.heads import torch_fit

    cache, head = synthetic_cache("paper", paper_sized_meta()), pdembed.PaperHeadClassifier()
    ours = seconds(lambda: _paper_experiments(pdembed.load(cache), head))
    whole = seconds(
        lambda: pdembed.transfer_study(
            pdembed.load(cache), TARGET, head=head, protocol="split", progress=False
        )
    )
    fits = []

    class Recorded(pdembed.PaperHeadClassifier):
        def fit(self, X, y=None, *, validation=None, adapt=None, init=None):
            fits.append((self, X, validation, init))
            return super().fit(X, y, validation=validation, adapt=adapt, init=init)

    def our_loop():
        for fitted, train, validation, init in fits:
            pdembed.PaperHeadClassifier.fit(
                Recorded(fitted.random_state), train, validation=validation, init=init
            )

    def torch_loop():
        models = {None: None}
        for fitted, train, validation, init in fits:
            models[fitted] = torch_fit(
                train, validation, init=models[init], seed=fitted.random_state
            )

    _paper_experiments(pdembed.load(cache), Recorded())
    torch_fit(fits[0][1])  # Its first step imports much.
    theirs = seconds(torch_loop, 1)
    peer = f"its {len(fits)} fits in PyTorch"
    rows = [
        _row("the same fits alone", seconds(our_loop), peer, theirs),
        _row("the paper's experiments, with intervals", ours, peer, theirs),
        {"job": "transfer_study: also baselines, shortcuts and 13 layers", "pdembed, s": whole},
    ]
    print_table(f"The paper's head on 8,247 clips, with {TARGET} as the target", rows)


def _command(scale, *options):
    """Time a whole process, and read its peak memory."""
    meta = paper_sized_meta(scale)
    cache = synthetic_cache("paper" if scale == 1 else f"paper{scale}", meta)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        arguments = [sys.executable, "-m", "pdembed", "study", cache, "--out", folder, *options]
        arguments.append("--no-progress")
        with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - start
    if status:
        raise SystemExit("pdembed study failed.")
    gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return {
        "clips": f"{len(meta):,}",
        "options": " ".join(options) or "none",
        "s": elapsed,
        "peak GB": gigabytes,
    }


def command():
    """The default command, report included."""
    print_table("pdembed study, with its report", [_command(1, "--target", TARGET), _command(1)])


def scale():
    """The same at ten times the size. Its cache takes 6.6 GB of disk."""
    rows = []
    for options in (["--target", TARGET], []):
        small, large = (_command(size, *options) for size in (1, 10))
        rows += [small, large | {"times as long": large["s"] / small["s"]}]
    print_table("pdembed study at ten times the paper's size", rows)


def main(*parts):
    known = {part.__name__: part for part in (metrics, paper, command, scale)}
    for name in parts or known:
        known[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
