import pytest

from pdembed.corpora import read_corpus
from pdembed.errors import PdembedError
from tests.corpora.trees import files, text


@pytest.fixture
def root(tmp_path):
    names = "PD/ann/day1/p1_vowel.wav", "PD/ann/p1_read.FLAC", "hc/bob/c1_vowel.m4a", "PD/notes.txt"
    return files(tmp_path / "clinic", *names)


def test_speakers_are_never_guessed(root):
    with pytest.raises(PdembedError, match="speaker='folder'"):
        read_corpus(root)


@pytest.mark.parametrize(
    ("rule", "speakers"),
    [
        ("folder", ["ann", "ann", "bob"]),
        ("file", ["p1_read", "p1_vowel", "c1_vowel"]),
        (r"([pc]\d)_", ["p1", "p1", "c1"]),
        (r"^([^_]+)_", ["p1", "p1", "c1"]),
        (r"^(\w+)/", ["ann", "ann", "bob"]),
        (r"(?:PD|hc)/\w+", ["PD/ann", "PD/ann", "hc/bob"]),
        (lambda path: path.name[0], ["p", "p", "c"]),
    ],
)
def test_speaker_rules(root, rule, speakers):
    table = read_corpus(root.parent, speaker=rule)
    assert table["speaker"].tolist() == speakers
    assert table["label"].tolist() == [1, 1, 0]
    assert set(table["corpus"]) == {"clinic"}


def test_named_groups_give_the_task(root):
    table = read_corpus(root, speaker=r"(?P<speaker>\w\d)_(?P<task>[a-z]+)")
    assert table["task"].tolist() == ["read", "vowel", "vowel"]


def test_a_manifest_takes_a_rule_too(root):
    manifest = text(root / "list.csv", "file,label", "PD\\ann\\p1_read.FLAC,1")
    assert read_corpus(manifest, speaker="folder")["speaker"].item() == "ann"


@pytest.mark.parametrize(
    ("extra", "rule", "message"),
    [
        ("PD/loose.wav", "folder", r"no speaker in 'loose\.wav'"),
        ("hc/ann/x.wav", "folder", r"two labels \('ann'\) in rows .*hc/ann/x\.wav"),
        ("MSA/cy/x.wav", "folder", "'MSA', whose label is not known"),
        ("PD/x.txt", "(", "not understood"),
    ],
)
def test_faults(root, extra, rule, message):
    with pytest.raises(PdembedError, match=message):
        read_corpus(files(root, extra), speaker=rule)


def test_a_link_that_loops_is_followed_once(root):
    (root / "PD/ann/again").symlink_to(root / "PD")
    assert len(read_corpus(root, speaker="folder")) == 3
