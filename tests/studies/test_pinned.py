"""The tables of release 0.1.0, on synthetic speakers. They must not move."""

import numpy as np
import pytest

import pdembed
from tests.studies.voices import embedded, speakers

DATA = embedded(speakers(n=40))


def pinned(text):
    return pytest.approx(np.array(text.split(), float), abs=5e-4)


def test_the_papers_split():
    study = pdembed.transfer_study(DATA, "a", protocol="split", n_repeats=2, progress=False)
    aurocs = {
        "calibration": ".5679 .642 .6296 .6255 .6324 .4691 1 1 1 1 1 1 .9877",
        "zero_shot": ".465 .4198 .465 .4156 .4691 .4568 .9259 .6049 1 .3704 .8272 .6914",
        "exposure": ".5679 .5535 .5329 .5679 .5679 1 1 1 1 .9877",
    }
    for name, values in aurocs.items():
        assert study.tables[name]["auroc"].to_numpy() == pinned(values)
    assert study.tables["thresholds"].query("head == 'paper'")["threshold"].to_numpy() == pinned(
        ".4246 .2674 .3317 .4558 .2971 .3466 .4532 .3515 .3416 .4524 .302 .3515"
    )


def test_the_audit():
    assert pdembed.audit(DATA).table["auroc"].dropna().to_numpy() == pinned(
        ".55 .5 .9175 .9969 .5262 .5 .9425 .9931 .5875 .5 .82 .9994 .5"
    )


def test_the_adversarial_study():
    head = pdembed.AdversarialHeadClassifier(epochs=2)
    study = pdembed.adversarial_study(DATA, head=head, n_splits=2, progress=False)
    assert study.tables["metrics"]["auroc"].to_numpy() == pinned(
        ".6725 .735 .7475 .775 .725 .7475 .8 .8425 .8175 .6825 .6825 .6825 .6975 .805 .7975"
    )
