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


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch):
    """Run a test, and any process that it starts, on each backend. A missing core fails it."""
    monkeypatch.setenv("DYNAQ_BACKEND", request.param)
    with using(request.param):
        yield request.param


@pytest.fixture
def compiled(monkeypatch):
    """For tests that need more steps than the twin can take in a moment."""
    monkeypatch.setenv("DYNAQ_BACKEND", "compiled")
    with using("compiled"):
        yield
