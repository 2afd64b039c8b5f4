"""ood-lens serve"""

import argparse
import logging

import uvicorn
from PIL import Image

from ood_engine.cli import listening
from ood_engine.detector import Detector
from ood_engine.serving.service import MAX_MEGABYTES, service

log = logging.getLogger(__name__)
_GRACE_SECONDS = 3  # for requests that are under way when the service is told to stop


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detector")
    listening.add_arguments(parser, port=8000)
    parser.add_argument(
        "--max-megabytes",
        type=int,
        default=MAX_MEGABYTES,
        metavar="N",
        help="the largest request (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    detector = Detector.load(args.detector)
    app = service(detector, args.max_megabytes)
    listening.prepare(args)
    detector.score(Image.new("RGB", (64, 64)), cached=False)  # so the first client need not wait
    offered = "a page at /, POST /score, /health, /metrics and /openapi.json"
    log.info("Serving %s on %s, port %s", offered, args.host, args.port)
    config = uvicorn.Config(
        app,
        args.host,
        args.port,
        log_level="warning",
        # Forwarded-for headers are the client's word, and the guard goes by the client's address.
        proxy_headers=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    uvicorn.Server(config).run()  # unlike uvicorn.run, it passes a Ctrl-C on after stopping
