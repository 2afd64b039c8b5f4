"""The real clients of both model hubs and of the catalogue, against a server on loopback."""

import hashlib
import io
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import safetensors.torch
import scipy.io
import timm
import torch
from huggingface_hub import constants
from torchvision import datasets, models

from ood_engine import UserError
from ood_engine.common import downloads
from ood_engine.data import catalogue
from ood_engine.models import architectures

MISHAPS = {
    "refuses": "Check the connection",
    "is overloaded": "Check the connection",
    "hangs": "Check the connection",
    "hangs half way": "Check the connection",
    "sends half": "(?i)try again",
}
SILENCE = 0.1  # seconds


class Handler(BaseHTTPRequestHandler):
    timeout = 60  # or it would share the impatience of the client, which is in the same process

    def do_HEAD(self):
        content, mishap = self.server.content, self.server.mishap
        if mishap == "hangs":
            return self.rfile.read()  # until the client gives up
        if mishap == "is overloaded":
            return self.send_error(503)
        self.send_response(200)
        self.send_header("Content-Length", len(content))
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):
                self.wfile.write(content[: len(content) // 2] if "half" in mishap else content)
                if mishap == "hangs half way":
                    self.rfile.read()
        return None

    do_GET = do_HEAD

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """Serves `content` under any name. Its port refuses connections until `behave` is called."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.url, self.thread = f"http://127.0.0.1:{self.server_port}", None

    def behave(self, mishap=""):
        self.mishap = mishap
        if mishap != "refuses" and self.thread is None:
            self.server_activate()
            self.thread = threading.Thread(target=self.serve_forever, args=[0.01])
            self.thread.start()


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(time, "sleep", lambda seconds: None)  # between the hub client's retries
    with Server() as server:
        yield server
        if server.thread:
            server.shutdown()


def from_hugging_face(server, monkeypatch, tmp_path):
    weights = timm.create_model("test_resnet").state_dict()
    server.content = safetensors.torch.save(weights)
    settings = {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    build = architectures.find("test_resnet").build
    return lambda: build(pretrained=True).state_dict()["fc.weight"].equal(weights["fc.weight"])


def publish(server, monkeypatch, weights, state):
    torch.save(state, file := io.BytesIO())
    server.content = file.getvalue()
    checksum = hashlib.sha256(server.content).hexdigest()[:8]
    monkeypatch.setattr(weights.value, "url", f"{server.url}/weights-{checksum}.pth")


def from_torch_hub(server, monkeypatch, tmp_path):
    state = models.squeezenet1_1().state_dict()
    publish(server, monkeypatch, models.SqueezeNet1_1_Weights.DEFAULT, state)
    build = architectures.find("torchvision/squeezenet1_1").build
    return lambda: build(pretrained=True).features[0].weight.equal(state["features.0.weight"])


def from_the_catalogue(server, monkeypatch, tmp_path):
    digits = {"X": np.zeros((32, 32, 3, 3), np.uint8), "y": [[1], [2], [3]]}
    scipy.io.savemat(file := io.BytesIO(), digits)
    server.content = file.getvalue()
    for split in ("train", "test"):
        entry = [f"{server.url}/{split}", split, hashlib.md5(server.content).hexdigest()]
        monkeypatch.setitem(datasets.SVHN.split_list, split, entry)
    return lambda: np.load(catalogue.fetch("SVHN")["novel"])["labels"].tolist() == ["3"]


@pytest.mark.parametrize("mishap", MISHAPS)
@pytest.mark.parametrize("source", [from_hugging_face, from_torch_hub, from_the_catalogue])
def test_a_failed_download_says_so_and_the_next_try_works(
    source, mishap, server, monkeypatch, tmp_path, capsys
):
    arrives_whole = source(server, monkeypatch, tmp_path)
    server.behave(mishap)
    with monkeypatch.context() as impatient, pytest.raises(UserError, match=MISHAPS[mishap]):
        if "hangs" in mishap:
            impatient.setattr(downloads, "SILENCE_SECONDS", SILENCE)
            impatient.setattr(constants, "HF_HUB_ETAG_TIMEOUT", SILENCE)
            impatient.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", SILENCE)
        arrives_whole()
    server.behave()
    assert arrives_whole()
    assert capsys.readouterr().out == ""


def test_a_torchvision_transformer_takes_another_size(server, monkeypatch):
    vit = models.vision_transformer
    whole = vit.VisionTransformer
    small = {"num_layers": 1, "hidden_dim": 12, "mlp_dim": 12}
    monkeypatch.setattr(vit, "VisionTransformer", lambda **options: whole(**options | small))
    state = models.vit_b_32().state_dict()
    state["encoder.pos_embedding"].fill_(0.25)
    publish(server, monkeypatch, models.ViT_B_32_Weights.DEFAULT, state)
    server.behave()
    network = architectures.find("torchvision/vit_b_32", 384).build(pretrained=True)
    assert network.conv_proj.weight.equal(state["conv_proj.weight"])
    torch.testing.assert_close(network.encoder.pos_embedding, torch.full((1, 1 + 12**2, 12), 0.25))
    with pytest.raises(UserError, match=r"Could not build vit_b_32: .*patch size"):
        architectures.find("torchvision/vit_b_32", 100).build(pretrained=True)
