import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace
from zipfile import ZipFile

import pytest

from pdembed.corpora import download, fetch, read_corpus
from pdembed.errors import PdembedError
from tests.corpora import trees


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A loopback server that stands in for the publisher, with a two-person corpus."""
    corpus, served, requests = trees.ah(tmp_path / "corpus"), tmp_path / "served", []
    served.mkdir()
    files = {}
    for name, (key, _) in download.DOWNLOADS["ah"][1].items():
        if name.endswith(".zip"):
            with ZipFile(served / key, "w") as archive:
                for path in (corpus / name[:-4]).rglob("AH_*.wav"):
                    # One with its folder inside, and one without.
                    archive.write(path, ("HC_AH/" if "HC" in name else "") + path.name)
        else:
            (served / key).write_bytes((corpus / name).read_bytes())
        files[name] = key, hashlib.sha256((served / key).read_bytes()).hexdigest()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setitem(download.DOWNLOADS, "ah", (address, files))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield SimpleNamespace(folder=served, requests=requests, address=address)
        server.shutdown()


def test_it_downloads_once_and_repairs(site, tmp_path):
    root = fetch("ah", tmp_path / "ah")
    assert read_corpus(root)["age"].tolist() == [43, 71.5]
    assert len(site.requests) == 3
    next((root / "HC_AH").glob("*.wav")).unlink()
    (root / "PD_AH.zip").write_bytes(b"cut short")
    assert len(read_corpus(fetch("ah", root))) == 2
    assert site.requests[3:] == ["/41836710"]


def test_a_wrong_checksum_keeps_nothing(site, tmp_path):
    (site.folder / "41836707").write_bytes(b"a login page")
    with pytest.raises(PdembedError, match="published checksum"):
        fetch("ah", tmp_path / "ah")
    assert not list((tmp_path / "ah").iterdir())


def test_failures_are_one_line(site, tmp_path):
    with pytest.raises(PdembedError, match=r"^Demographics.*/gone/41836707.*try again.*$"):
        fetch("ah", tmp_path / "ah", mirror=f"{site.address}/gone/")
    with pytest.raises(PdembedError, match="only ah, not 'ipvs'"):
        fetch("ipvs", tmp_path)
