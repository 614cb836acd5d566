"""Helpers that tests of several layers share."""

from contextlib import contextmanager

from dynaq._backend import core

BACKENDS = ("compiled", "python")


@contextmanager
def using(backend):
    before = core.name
    core.use(backend)
    try:
        yield
    finally:
        core.use(before)


def on_both_backends(job):
    """What `job()` returns on the compiled core, and on the twin."""
    results = []
    for backend in BACKENDS:
        with using(backend):
            results.append(job())
    return results
