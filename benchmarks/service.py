"""The scoring service under 16 clients at once, of which four send bad files.

python -m benchmarks.service --data PATH [--model resnet18]
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from benchmarks.measuring import cold_workspace, header, row, seconds
from ood_engine import Detector
from tests.browser.driver import running

CLIENTS, REQUESTS = 16, 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="resnet18")
    args = parser.parse_args()
    photos = sorted((args.data / "grocery/known").rglob("*.jpg"))[: CLIENTS * REQUESTS]
    answers: list[tuple[float, bool]] = []
    with cold_workspace() as scratch:
        detector = Detector.fit(args.data / "grocery/reference", args.model)
        detector.save(scratch / "detector")
        expected = dict(zip(photos, detector.score(photos).flagged, strict=True))

        def client(url: str, number: int) -> None:
            is_bad = number % 4 == 0
            with httpx.Client(timeout=120, trust_env=False) as session:
                for photo in photos[number::CLIENTS]:
                    content, began = photo.read_bytes(), time.perf_counter()
                    sent = {"files": (photo.name, content[:900] if is_bad else content)}
                    (found,) = session.post(f"{url}/score", files=sent).json()
                    right = bool(found["error"]) if is_bad else found["flagged"] == expected[photo]
                    if not (is_bad and right):
                        answers.append((time.perf_counter() - began, right))

        with running("serve", scratch / "detector") as url, ThreadPoolExecutor(CLIENTS) as pool:
            took = seconds(lambda: list(pool.map(client, [url] * CLIENTS, range(CLIENTS))))
    waits, right = zip(*answers, strict=True)
    header(
        "Service, one photo a request", "Good photos a second", "Median, ms", "95th, ms", "Wrong"
    )
    waited = (f"{1000 * wait:.0f}" for wait in np.quantile(waits, [0.5, 0.95]))
    row(args.model, f"{len(answers) / took:.1f}", *waited, right.count(False))


if __name__ == "__main__":
    main()
