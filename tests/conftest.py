import re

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


def pytest_addoption(parser):
    parser.addoption("--parity", action="store_true", help="only what checks the core's bits")


def pytest_ignore_collect(collection_path, config):
    """A parity file switches between the backends, or reads what a release stored."""
    if config.getoption("parity") and collection_path.match("test_*.py"):
        source = collection_path.read_text(encoding="utf-8")
        return not re.search(r'on_both_backends|\busing\(|"stored"', source) or None
    return None


def pytest_collection_modifyitems(config, items):
    """In those files, --parity leaves out the long tests and the second run on the twin."""

    def is_wanted(item):
        marker = item.get_closest_marker("one_backend")
        is_compiled = item.callspec.params["backend"] == "compiled"
        return is_compiled and (not marker or "compares" in marker.args[0])

    if config.getoption("parity"):
        config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
        items[:] = filter(is_wanted, items)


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
