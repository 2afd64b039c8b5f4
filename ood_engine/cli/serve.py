"""ood-lens serve"""

import argparse
import logging

import torch
import uvicorn
from PIL import Image

from ood_engine.cli import listening
from ood_engine.detector import Detector
from ood_engine.export.reading import open_detector
from ood_engine.models.runtime import LONG_JOB
from ood_engine.serving.service import MAX_MEGABYTES, service

log = logging.getLogger(__name__)
_GRACE_SECONDS = 3  # for requests that are under way when the service is told to stop


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detector", help="a detector, or its export FILE.onnx")
    listening.add_arguments(parser, port=8000)
    parser.add_argument(
        "--max-megabytes",
        type=int,
        default=MAX_MEGABYTES,
        metavar="N",
        help="the largest request (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    detector = open_detector(args.detector)
    app = service(detector, args.max_megabytes)
    listening.prepare(args)
    if isinstance(detector, Detector):  # any conversion is done now, so that no client waits
        encoder = detector.encoder.for_images()
        encoder.runtime.expect(LONG_JOB)
        encoder(torch.zeros(1, *encoder.preprocessing.input_shape))
    detector.score(Image.new("RGB", (64, 64)), cached=False)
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
