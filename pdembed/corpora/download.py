"""Download the corpora that are open to all."""

from os import PathLike
from pathlib import Path
from zipfile import ZipFile

from pdembed.corpora.files import absolute
from pdembed.errors import PdembedError, listing

# For each corpus: the address of its files, and each file's name there and SHA-256.
DOWNLOADS = {
    "ah": (
        "https://ndownloader.figshare.com/files",
        {
            "Demographics_age_sex.xlsx": (
                "41836707",
                "af622ccbd8b8051f19326688ad4138c4c72983f4b21aaae3ca58f6e1566a7305",
            ),
            "PD_AH.zip": (
                "41836710",
                "58cb6cc7e5cbc4d714de313b1ff8c612b13ddde4f096f5925593a8d9b3e9ca33",
            ),
            "HC_AH.zip": (
                "41836713",
                "b380943e2b49d15a3ff4b13fe2bc4aad50cf42d3a45a3239b14f26b8ba36f7db",
            ),
        },
    )
}


def fetch(
    name: str, folder: str | PathLike[str] | None = None, *, mirror: str | None = None
) -> Path:
    """Download an open corpus, check it against its SHA-256 sums and unpack it.

    Files that are already there and intact are not downloaded again.

    Parameters
    ----------
    name : {"ah"}
        The corpus. Ah is by Prior, Virmani, Iyer et al. (figshare 23849127, CC BY 4.0).
    folder : path, optional
        The corpus's own folder. By default, ``pdembed/<name>`` in the system's cache folder.
    mirror : str, optional
        An address that serves the same files under the same ids as the publisher.

    Returns
    -------
    Path
        The folder, to pass to `extract` or `read_corpus`.

    Raises
    ------
    PdembedError
        If the name is unknown, a download fails or a checksum differs.
    """
    if name not in DOWNLOADS:
        raise PdembedError(
            f"pdembed can download only {listing(DOWNLOADS)}, not {name!r}. Get other corpora "
            "from their publishers, and pass their folders to extract."
        )
    import pooch

    address, files = DOWNLOADS[name]
    root = absolute(pooch.os_cache("pdembed") / name if folder is None else folder)
    for file, (key, sha256) in files.items():
        url = f"{(mirror or address).rstrip('/')}/{key}"
        try:
            path = Path(pooch.retrieve(url, f"sha256:{sha256}", fname=file, path=root))
            if path.suffix == ".zip":
                _unpack(path, root / path.stem)
        except OSError as error:  # which the errors of requests are
            cause = error.strerror or type(error).__name__
            raise PdembedError(
                f"{file} could not be fetched from {url} ({cause}). "
                f"Check the connection and try again, or download it into {root} yourself."
            ) from error
        except ValueError as error:
            raise PdembedError(
                f"{file} from {url} does not have the published checksum, and was not kept. Try "
                "again; if it recurs, the publisher has changed the file."
            ) from error
    return root


def _unpack(archive: Path, folder: Path) -> None:
    # Every time, so that an interrupted run or a deleted recording is made good.
    with ZipFile(archive) as zipped:
        holds_folder = any(name.startswith(f"{folder.name}/") for name in zipped.namelist())
        zipped.extractall(folder.parent if holds_folder else folder)
