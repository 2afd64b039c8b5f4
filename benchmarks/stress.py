"""Memory under very large files, and how soon a command or the service stops. For Linux.

python -m benchmarks.stress [--model resnet18]
"""

import argparse
import os
import re
import resource
import signal
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import httpx
import numpy as np
import pandas as pd
import psutil

from benchmarks.measuring import cold_workspace, header, row
from ood_engine import Detector
from tests import samples
from tests.browser.driver import free_port

COMMAND = [sys.executable, "-m", "ood_engine"]
CAP = 4 * 10**9
CLIENTS = 16


def write_bitmap(path: Path, seed: int, width: int = 6000, height: int = 4000) -> Path:
    """Write a BMP of 72 MB. It is black but for one row, so it takes no room on the disk."""
    size = 54 + 3 * width * height
    fields = (b"BM", size, 0, 54, 40, width, height, 1, 24)
    path.write_bytes(struct.pack("<2s3I3i2H24x", *fields) + np.random.default_rng(seed).bytes(3000))
    os.truncate(path, size)
    return path


def peak_megabytes(process: subprocess.Popen) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    found = re.search(r"VmHWM:\s*(\d+)", status)  # gone once the process has ended
    return int(found[1]) * 1024 // 10**6 if found else 0


def seconds_to_stop(process: subprocess.Popen, number: int) -> str:
    began = time.perf_counter()
    process.send_signal(number)
    process.wait()
    return f"stops in {time.perf_counter() - began:.1f} s"


def score_under_a_cap(title: str, detector: Path, images: Path) -> None:
    out = detector.with_name("scores.csv")
    process = subprocess.Popen([*COMMAND, "score", detector, images, "--out", out])
    resource.prlimit(process.pid, resource.RLIMIT_DATA, (CAP, CAP))
    peak = 0
    while process.poll() is None:
        peak = max(peak, peak_megabytes(process))
        time.sleep(0.05)
    scored = 0 if process.returncode else pd.read_csv(out).score.count()
    row(f"`score`, {title}, 4 GB cap", f"{scored} scored; peak {peak:,} MB")


def interrupt_scoring(detector: Path, images: Path) -> None:
    line = [*COMMAND, "score", detector, images]
    with cold_workspace(), subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        while psutil.Process(process.pid).io_counters().read_chars < 10**9:
            time.sleep(0.05)
        row("Ctrl-C among those files", seconds_to_stop(process, signal.SIGINT))


def load_the_service(detector: Path, requests: dict[str, list[Path]]) -> None:
    port = free_port()

    def post(files: list[Path]) -> int:
        sent = [("files", file.open("rb")) for file in files]
        url = f"http://127.0.0.1:{port}/score"
        rows = httpx.post(url, files=sent, timeout=600, trust_env=False).json()
        return sum(found["score"] is not None for found in rows)

    server = subprocess.Popen([*COMMAND, "serve", detector, "--port", str(port)])
    try:
        while socket.socket().connect_ex(("127.0.0.1", port)):
            time.sleep(0.1)
        idle = psutil.Process(server.pid).memory_info().rss // 10**6
        with ThreadPoolExecutor(CLIENTS) as pool:
            for title, files in requests.items():
                scored = sum(pool.map(post, [files] * CLIENTS))
                growth = f"{scored} scored; peak {peak_megabytes(server) - idle:,} MB above idle"
                row(f"Service, {CLIENTS} clients, each with {title}", growth)
            stalled = socket.create_connection(("127.0.0.1", port))
            stalled.sendall(
                b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n"
                b"Content-Type: multipart/form-data; boundary=X\r\n\r\n--X"
            )
            for _ in range(CLIENTS):
                pool.submit(post, files)
            time.sleep(3)
            row("SIGTERM amid those and a stalled upload", seconds_to_stop(server, signal.SIGTERM))
    finally:
        server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="resnet18")
    args = parser.parse_args()
    with cold_workspace() as scratch:
        detector, folder, png = scratch / "detector", scratch / "bitmaps", scratch / "deep.png"
        reference = samples.write_classes(scratch / "reference", samples.KNOWN, 20)
        Detector.fit(reference, args.model, "knn").save(detector)
        folder.mkdir()
        bitmaps = [write_bitmap(folder / f"{number}.bmp", number) for number in range(150)]
        ramp = np.arange(30_000, dtype=np.uint16).reshape(1, -1, 3)
        cv2.imwrite(str(png), np.repeat(ramp, 10_000, axis=0))
        medium = [write_bitmap(scratch / f"{n}.bmp", n, 1600, 1250) for n in range(17)]

        header("Load", "Result")
        score_under_a_cap("150 BMPs of 72 MB", detector, folder)
        interrupt_scoring(detector, folder)
        score_under_a_cap("a 16-bit RGB PNG of 100 megapixels", detector, png)
        load_the_service(detector, {"17 files of 6 MB": medium, "3 files of 72 MB": bitmaps[:3]})


if __name__ == "__main__":
    main()
