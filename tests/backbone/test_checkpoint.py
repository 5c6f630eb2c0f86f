import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pdembed import PdembedError
from pdembed.backbone.checkpoint import checkpoint_of, chosen_layers, find_checkpoint
from pdembed.backbone.identity import DEFAULT_BACKBONE


def test_identity_follows_content_not_name(tiny_backbone, make_backbone, tmp_path):
    identity = find_checkpoint(tiny_backbone).identity
    copy = shutil.copytree(tiny_backbone, tmp_path / "copy")
    copied = find_checkpoint(copy).identity
    assert copied == identity != find_checkpoint(make_backbone(seed=1)).identity
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | {"num_attention_heads": 4}))
    with pytest.raises(PdembedError, match="no longer the one"):
        checkpoint_of(copied)


def test_a_hub_model_has_its_revision_and_equals_its_copy(tmp_path):
    checkpoint = find_checkpoint(DEFAULT_BACKBONE)
    assert len(checkpoint.identity.revision) == 40
    copy = shutil.copytree(checkpoint.folder, tmp_path / "copy")
    assert find_checkpoint(copy).identity == checkpoint.identity


def test_folders_that_hold_no_usable_model_are_named(tmp_path):
    with pytest.raises(PdembedError, match="neither a folder nor"):
        find_checkpoint(tmp_path / "gone")
    with pytest.raises(PdembedError, match="no readable config"):
        find_checkpoint(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(PdembedError, match=r"'bert'.*wav2vec2, hubert, wavlm"):
        find_checkpoint(tmp_path)


class NoSuchModel(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *args):
        pass


@pytest.mark.parametrize(
    ("hub", "message"),
    [
        ("up", "no folder or public model"),
        ("down", "could not be downloaded"),
        ("offline", "could not be downloaded"),
    ],
)
def test_a_model_that_cannot_be_had_gives_one_line(manifest, tmp_path, hub, message):
    with HTTPServer(("127.0.0.1", 0), NoSuchModel) as server:
        if hub == "up":
            threading.Thread(target=server.serve_forever, daemon=True).start()
        else:
            server.server_close()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": str(int(hub == "offline")),
        }
        command = [
            sys.executable,
            "-m",
            "pdembed",
            "extract",
            manifest,
            "--backbone",
            "nobody/nothing",
        ]
        run = subprocess.run(
            command, env=os.environ | settings, cwd=tmp_path, capture_output=True, text=True
        )
        if hub == "up":
            server.shutdown()
    assert run.returncode == 1
    assert len(run.stderr.splitlines()) == 1
    assert message in run.stderr


def test_layers_are_chosen_as_in_hidden_states():
    assert chosen_layers("all", 2) == [0, 1, 2]
    assert chosen_layers([3, -1, 1, 3], 12) == [1, 3, 12]
    assert chosen_layers(0, 12) == [0]
    for wrong in (13, [], "last", [1.5], None):
        with pytest.raises(PdembedError, match="from 0 to 12"):
            chosen_layers(wrong, 12)
