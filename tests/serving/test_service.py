from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from ood_engine import Detector
from ood_engine.serving.service import MAX_FILES, service
from tests.browser.driver import running


def client_of(app):
    return TestClient(app, "http://localhost", client=("127.0.0.1", 1))


def test_sixteen_clients_get_the_verdicts_of_python_even_beside_bad_files(
    detector, shapes, tmp_path
):
    detector.save(tmp_path / "saved")
    files = sorted(shapes.glob("[kn]*/*/*_00[0-3].png"))[:16]
    expected = detector.score(files)

    with running("serve", tmp_path / "saved") as url:

        def ask(file):
            sent = [
                ("files", ("bad é.jpg", b"nonsense")),
                ("files", (file.name, file.read_bytes())),
            ]
            return httpx.post(f"{url}/score", files=sent, timeout=120, trust_env=False).json()

        with ThreadPoolExecutor(16) as pool:
            bad, good = zip(*pool.map(ask, files), strict=True)

    blank = dict.fromkeys(Detector.COLUMNS) | {"path": "bad é.jpg"}
    assert all(row == blank | {"error": "not an image in a supported format"} for row in bad)
    assert [row["flagged"] for row in good] == expected.flagged.tolist()
    assert [row["prediction"] for row in good] == expected.prediction.tolist()
    assert [row["score"] for row in good] == pytest.approx(expected.score.tolist(), rel=0.02)


def test_health_and_description(detector):
    client = client_of(service(detector))
    assert client.get("/health").json()["status"] == "ok"
    description = client.get("/openapi.json").json()
    validate(description)
    answer = description["paths"]["/score"]["post"]["responses"]["200"]["content"]
    assert list(answer["application/json"]["schema"]["items"]["properties"]) == [*Detector.COLUMNS]


def test_limits_and_mistakes_are_refused(detector):
    client = client_of(service(detector, max_megabytes=1))
    assert client.post("/score", files={"files": bytes(1_100_000)}).status_code == 413
    too_many = client.post("/score", files=[("files", b"x")] * (MAX_FILES + 1))
    assert (too_many.status_code, str(MAX_FILES) in too_many.json()["error"]) == (400, True)
    for wrong in ({"files": {"image": b"x"}}, {"data": {"files": "a.jpg"}}, {"json": []}):
        assert "`files`" in client.post("/score", **wrong).json()["error"]


def test_it_has_the_apps_guard(detector, monkeypatch):
    foreign = {"Origin": "http://elsewhere.example"}
    assert client_of(service(detector)).post("/score", headers=foreign).status_code == 403
    monkeypatch.setenv("OOD_LENS_TOKEN", "secret")
    client = client_of(service(detector))
    assert client.get("/health").status_code == 401
    assert client.get("/health", headers={"Authorization": "Bearer secret"}).status_code == 200


def test_metrics_count_the_verdicts_and_hold_no_names(detector, shapes):
    files = sorted(shapes.glob("[kn]*/*/*_00[0-1].png"))
    expected = detector.score(files)
    client = client_of(service(detector))
    sent = [("files", (file.name, file.read_bytes())) for file in files]
    client.post("/score", files=[*sent, ("files", ("secret.jpg", b"nonsense"))])
    assert client.post("/score").status_code == 400
    exposed = client.get("/metrics").text
    found = {
        (sample.name.removeprefix("ood_lens_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(exposed)
        for sample in family.samples
    }
    assert found["images_total", "flagged"] == expected.flagged.sum() > 0
    assert found["images_total", "passed"] == (~expected.flagged).sum() > 0
    assert found["images_total", "unreadable"] == found["refusals_total", "400"] == 1
    assert found["predictions_total", "red"] == (expected.prediction == "red").sum()
    assert found["p_value_bucket", "0.5"] == (expected.p_value <= 0.5).sum()
    assert found["request_seconds_count",] == 2
    assert "secret" not in exposed
