import numpy as np
import pandas as pd
import pytest

import pdembed
from pdembed import PdembedError


@pytest.fixture(scope="module")
def calls():
    speaker = np.arange(80)
    meta = pd.DataFrame({"corpus": np.where(speaker < 40, "a", "b"), "speaker": speaker})
    meta = meta.assign(label=speaker % 2, sex=np.where(speaker % 4 < 2, "F", "M"))
    data = pdembed.Embeddings.from_arrays(np.random.default_rng(0).normal(size=(80, 4)), meta)
    train, _, test = data.split()
    head = pdembed.HeadClassifier().fit(train)
    return {
        "split": data.split,
        "draws": lambda **options: pdembed.calibration_draws(train, **options),
        "folds": lambda **options: list(pdembed.SpeakerKFold(**options).split(data)),
        "paper": lambda **options: pdembed.PaperHeadClassifier(**options).fit(train),
        "evaluate": lambda **options: pdembed.evaluate(head, test, **options),
        "recommend": pdembed.evaluate(head, test).sweep().recommend,
        "cross": lambda **options: pdembed.cross_evaluate(head, data, **options),
        "audit": lambda **options: pdembed.audit(data, **options),
        "study": lambda **options: pdembed.transfer_study(
            data, "a", head=head, progress=False, **options
        ),
        "adversarial": lambda **options: pdembed.adversarial_study(data, **options),
    }


NUMBERS = {
    "split": "random_state",
    "draws": "fraction n_draws n_speakers random_state",
    "folds": "n_splits random_state",
    "paper": "batch_size max_epochs patience dropout random_state",
    "evaluate": "threshold n_rounds random_state",
    "recommend": "min_sensitivity min_specificity",
    "cross": "n_splits n_rounds n_jobs random_state",
    "audit": "n_permutations random_state",
    "study": "fraction n_draws n_speakers n_repeats min_sensitivity n_jobs random_state",
    "adversarial": "n_splits n_jobs random_state",
}


@pytest.mark.parametrize(
    ("call", "option"), [(call, name) for call in NUMBERS for name in NUMBERS[call].split()]
)
def test_a_number_of_the_wrong_kind_is_refused_by_name(calls, call, option):
    for value in (2.5, "3", np.nan, [1], 0 if option == "n_jobs" else -1):
        with pytest.raises(PdembedError, match=f"{option}="):
            calls[call](**{option: value})


def test_tasks_may_be_one_name_or_any_collection(calls):
    head = pdembed.AdversarialHeadClassifier(epochs=1)
    for tasks in ("other", {"other"}):
        study = calls["adversarial"](head=head, tasks=tasks, n_splits=2, progress=False)
        assert set(study.tables["summary"]["task"]) == {"other"}
