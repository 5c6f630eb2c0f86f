import pytest

from pdembed import PdembedError
from pdembed.saving import replacing


@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError(28, "No space"), PdembedError), (KeyError(), KeyError)]
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, failure, raised):
    path = tmp_path / "new" / "file"
    with replacing(path, "") as file:
        file.write(b"old")

    def write_half():
        with replacing(path, "") as file:
            file.write(b"ne")
            raise failure

    with pytest.raises(raised):
        write_half()
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"old"]
