import numpy as np
import pytest

from pdembed import LeakError, PdembedError, SpeakerKFold, calibration_draws


def people(data, corpus="a"):
    return set(data.meta.loc[data.meta["corpus"] == corpus, "speaker"])


def class_sizes(data):
    return [data.meta.loc[data.y == label, "speaker"].nunique() for label in (0, 1)]


def test_split_is_stratified_70_15_15(make_data):
    assert [class_sizes(part) for part in make_data(60, 20).split()] == [[28, 14], [6, 3], [6, 3]]
    assert [class_sizes(part) for part in make_data(6, 3).split()] == [[1, 1]] * 3


@pytest.mark.parametrize("seed", range(8))
def test_split_ignores_row_order_and_other_corpora(make_data, seed):
    rng = np.random.default_rng(seed)
    data = make_data(rng.integers(8, 60), rng.integers(1, 8))
    crowd = make_data(corpus="b") + data
    shuffled = crowd[rng.permutation(len(crowd))]
    parts = [people(part) for part in data.split(random_state=seed)]
    assert parts == [people(part) for part in shuffled.split(random_state=seed)]
    assert parts != [people(part) for part in data.split(random_state=seed + 1)]
    assert sorted(name for part in parts for name in part) == sorted(people(data))


@pytest.mark.parametrize("seed", range(8))
def test_speakers_who_share_a_recording_stay_together(make_data, seed):
    audio = [f"audio{row}" for row in range(120)]
    audio[0], audio[91] = audio[90], audio[30]  # Links s0, s30 and s10.
    data = make_data(audio_id=audio)
    folds = [data[test] for _, test in SpeakerKFold(5, seed).split(data)]
    for part in [
        *data.split(random_state=seed),
        *folds,
        *calibration_draws(data, 0.3, random_state=seed),
    ]:
        assert len(people(part) & {"s0", "s10", "s30"}) in (0, 3)


def test_a_split_column_is_honoured_and_checked(make_data):
    declared = ["train"] * 6 + ["test", None, None] + ["val"] * 3
    parts = make_data(4, 2, split=declared).split()
    assert [people(part) for part in parts] == [{"s0", "s1"}, {"s3"}, {"s2"}]
    with pytest.raises(LeakError, match=r"s0 \(a\)"):
        make_data(4, 2).assign(split=["test", "train", "train"] + ["train"] * 9).split()
    with pytest.raises(PdembedError, match=r"does not for s3 \(a\)"):
        make_data(4, 2, split=[*declared[:9], None, None, None]).split()
    with pytest.raises(PdembedError, match="add up to 1"):
        make_data().split((70, 15, 15))


def test_folds_partition_speakers_evenly_by_class(make_data):
    data = make_data(50, 10)
    folds = list(SpeakerKFold(5, 0).split(data))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(150))
    for train, test in folds:
        assert class_sizes(data[test]) == [8, 2]
        assert not people(data[train]) & people(data[test])
    on_arrays = SpeakerKFold(5, 0).split(data.features(), data.y, data.groups)
    assert [test.tolist() for _, test in on_arrays] == [test.tolist() for _, test in folds]
    with pytest.raises(PdembedError, match="groups="):
        next(SpeakerKFold().split(data.features(), data.y))
    with pytest.raises(PdembedError, match="number of speakers, 50"):
        next(SpeakerKFold(51).split(data))


def test_draws_have_the_sizes_of_the_paper(make_data):
    draws = calibration_draws(make_data(441, 64))
    assert [class_sizes(draw) for draw in draws] == [[22, 22], [22, 22], [20, 20]]
    assert len(set.union(*map(people, draws))) == 128
    assert [len(draw) for draw in draws] == [132, 132, 120]


def test_draws_nest_and_end_when_a_class_does(make_data):
    data = make_data(40, 5)
    small, large = (calibration_draws(data, n_speakers=n)[0] for n in (4, 7))
    assert people(small) < people(large)
    assert [class_sizes(draw) for draw in calibration_draws(data, n_speakers=8)] == [[4, 4], [1, 1]]
    with pytest.raises(PdembedError, match="0 patients"):
        calibration_draws(data.select(label=0))
