"""Turns whatever goes wrong in another library's download into one clear message."""

import http.client
import socket
import ssl
import sys
import urllib.error
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

from ood_engine.errors import UserError, one_line

SILENCE_SECONDS = 30  # after which a server is given up
_NETWORK_ERRORS = (
    urllib.error.URLError,
    http.client.HTTPException,
    ssl.SSLError,
    ConnectionError,
    TimeoutError,
)
# By prefix, as the hub's client changes its HTTP library between releases.
_NETWORK_MODULES = ("huggingface_hub", "httpx", "httpcore", "requests", "urllib3")
# How torch.hub, torchvision and huggingface_hub report a wrong checksum or length.
_DAMAGE_TEXTS = ("invalid hash value", "corrupted", "Consistency check failed")


@contextmanager
def downloading(what: str, advice: str = "") -> Iterator[None]:
    """Raise a `UserError` if a download in the block fails. Other errors pass unchanged."""
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(SILENCE_SECONDS)  # PyTorch sets none, and would wait for ever
    try:
        with redirect_stdout(sys.stderr):  # torch.hub prints to where a command's table goes
            yield
    except Exception as error:
        if any(text in str(error) for text in _DAMAGE_TEXTS):
            raise UserError(f"The download of {what} is cut off or damaged. Try again.") from error
        if _is_from_the_network(error):
            cause = one_line(error.__cause__ or error)[:200]
            raise UserError(
                f"Could not download {what}: this computer is offline, or the server is. "
                f"Check the connection and try again{advice}. ({cause})"
            ) from error
        raise
    finally:
        socket.setdefaulttimeout(before)


def check_hub_answers(repository: str) -> None:
    """Ask the Hugging Face hub once for a repository that is not on this computer yet.

    Left to itself, the hub's client retries a server that stays silent for about 13 minutes.
    """
    from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url

    stored = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    if not any(stored.glob("snapshots/*/*")):
        with suppress(errors.HfHubHTTPError):  # any answer will do
            patience = max(SILENCE_SECONDS, constants.HF_HUB_ETAG_TIMEOUT)
            get_hf_file_metadata(hf_hub_url(repository, "config.json"), timeout=patience)


def _is_from_the_network(error: BaseException) -> bool:
    return isinstance(error, _NETWORK_ERRORS) or type(error).__module__.startswith(_NETWORK_MODULES)
