import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pdembed.audio import ClipRecipe, make_clip
from pdembed.audio.facts import mfcc_statistics
from pdembed.corpora import read_corpus
from pdembed.errors import PdembedError
from pdembed.synthetic import write_corpora


def auroc(features, labels):
    model = make_pipeline(StandardScaler(), LogisticRegression(alpha=10))
    return cross_val_score(model, np.array(features), labels, scoring="roc_auc").mean()


def test_the_voices_tell_the_label_and_the_pauses_only_the_corpus(tmp_path):
    table = read_corpus(write_corpora(tmp_path))
    assert table["corpus"].str.startswith("synthetic_").all()
    assert table.groupby(["corpus", "task", "label", "sex"]).size().tolist() == [10] * 24
    assert table["age"].between(40, 90).all()
    clips = [make_clip(r.path, ClipRecipe(), vowel=r.task == "vowel") for r in table.itertuples()]
    assert sum(clip.source.source_duration for clip in clips) == pytest.approx(456)

    vowels = table[table["task"] == "vowel"]
    pauses = [clips[row].pause_spectrum() for row in vowels.index]
    assert auroc(pauses, vowels["corpus"] == "synthetic_room") > 0.95
    assert auroc(pauses, vowels["label"]) < 0.68
    for _, rows in vowels.groupby("corpus"):
        assert (
            0.65
            < auroc([mfcc_statistics(clips[row].waveform) for row in rows.index], rows["label"])
            < 1
        )


def test_the_seed_decides_the_audio(tmp_path):
    def audio(folder, seed):
        write_corpora(tmp_path / folder, random_state=seed, n_speakers=2)
        return [path.read_bytes() for path in sorted((tmp_path / folder).rglob("*.wav"))]

    assert audio("a", 0) == audio("b", 0) != audio("c", 1)


def test_bad_requests(tmp_path):
    with pytest.raises(PdembedError, match="at least 2"):
        write_corpora(tmp_path, n_speakers=1)
    (tmp_path / "file").touch()
    with pytest.raises(PdembedError, match="cannot be written"):
        write_corpora(tmp_path / "file")
