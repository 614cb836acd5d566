import pytest
from hypothesis import HealthCheck, settings

from support import BACKENDS, using

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_generate_tests(metafunc):
    """Every test runs on both backends, unless its `one_backend` marker says why not."""
    marker = metafunc.definition.get_closest_marker("one_backend")
    if marker and not marker.args:
        raise pytest.UsageError(f"{metafunc.definition.nodeid}: one_backend needs a reason")
    metafunc.parametrize("backend", BACKENDS[:1] if marker else BACKENDS, indirect=True)


@pytest.fixture(autouse=True)
def backend(request, monkeypatch):
    """The backend of a test, and of any process that it starts. A missing core fails the test."""
    monkeypatch.setenv("DYNAQ_BACKEND", request.param)
    with using(request.param):
        yield request.param
