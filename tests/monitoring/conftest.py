import pytest

from tests.monitoring import weeks


@pytest.fixture(scope="session")
def week(tmp_path_factory):
    return weeks.write_week(tmp_path_factory.mktemp("camera") / "days")


@pytest.fixture
def followed(detector, week):
    from ood_engine import judge
    from ood_engine.monitoring.follow import timeline

    return timeline(detector, judge(detector, incoming={"camera": week}))
