"""The service's Prometheus metrics. They hold counts, and nothing that a client has sent."""

from collections.abc import Iterable
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector
from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import Response

from ood_engine.serving.served import About

_P_VALUES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_VERDICTS = {True: "flagged", False: "passed", None: "unreadable"}


class Metrics:
    def __init__(self, about: About) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        own: dict[str, Any] = {"namespace": "ood_lens", "registry": self._registry}
        names = {"model": about.model, "method": about.method}
        Info("detector", "What is being served.", **own).info(names)
        rate = Gauge("false_alarm_rate", "The share of known images that may be flagged.", **own)
        rate.set(about.false_alarm)
        self._images = Counter("images", "Images, by verdict.", ["verdict"], **own)
        for verdict in _VERDICTS.values():  # so that a rate exists before the first flag
            self._images.labels(verdict)
        self._predictions = Counter("predictions", "Images, by class.", ["prediction"], **own)
        self._p_values = Histogram(
            "p_value", "Spread evenly, if the images are known ones.", buckets=_P_VALUES, **own
        )
        self.refusals = Counter("refusals", "Refused requests, by status.", ["status"], **own)
        self.seconds = Histogram("request_seconds", "The time that POST /score takes.", **own)

    def count(self, rows: Iterable[dict[str, Any]]) -> None:
        for row in rows:
            self._images.labels(_VERDICTS[row["flagged"]]).inc()
            if row["p_value"] is not None:
                self._p_values.observe(row["p_value"])
            if row["prediction"] is not None:
                self._predictions.labels(row["prediction"]).inc()

    async def endpoint(self, request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), headers={"content-type": content_type})
