import inspect
import re
import signal

import pytest
from hypothesis import HealthCheck, settings

from support import BACKENDS, using

PARITY_FILE = r'on_both_backends|\busing\(|"stored"'
PARITY_TEST = r"(?i)backends|\busing\(|same_(bits|targets|trades)|stored_stream"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure():
    """A background job starts with Ctrl-C ignored, and the tests that press it would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--parity", action="store_true", help="only what checks the core's bits")


def pytest_ignore_collect(collection_path, config):
    """Files without a parity test are not imported, so their libraries need not be installed."""
    if config.getoption("parity") and collection_path.match("test_*.py"):
        return not re.search(PARITY_FILE, collection_path.read_text("utf-8")) or None
    return None


def pytest_collection_modifyitems(config, items):
    """A parity test switches between the backends, or holds the core to stored answers."""

    def is_parity(item):
        source = inspect.getsource(item.function)
        return item.callspec.params["backend"] == "compiled" and re.search(PARITY_TEST, source)

    if config.getoption("parity"):
        config.hook.pytest_deselected(items=[item for item in items if not is_parity(item)])
        items[:] = filter(is_parity, items)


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
