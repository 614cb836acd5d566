"""A sweep's finished trials, kept on disk as they finish so that it can go on after a stop."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import joblib

from dynaq._files import FilePath


def journal_beside(out: FilePath) -> Path:
    """Where the trials are kept until `out` is written."""
    return Path(f"{Path(out).expanduser()}.journal")


def trial_keys(markets: Iterable[Any], recipes: Iterable[Any]) -> list[str]:
    """For each market and each recipe, text that is the same in any process if they are."""
    version = import_module("dynaq").__version__
    # Wrapped, a function of the user's script is told by its code, and not by its name.
    wrapped = (joblib.wrap_non_picklable_objects((version, recipe)) for recipe in recipes)
    return ["-".join(pair) for pair in product(map(_digest, markets), map(_digest, wrapped))]


def read_trials(journal: Path) -> dict[str, Any]:
    """Each trial's figures, by its key. A line that a crash cut short is passed over."""
    trials = {}
    for line in journal.read_bytes().splitlines() if journal.exists() else ():
        with suppress(ValueError, TypeError, KeyError):
            entry = json.loads(line)
            trials[entry["key"]] = entry["figures"]
    return trials


def keep_trial(journal: Path, key: str, figures: Any) -> None:
    try:
        with journal.open("a", encoding="utf-8") as file:
            # The break comes first, to end any line that was cut short.
            file.write("\n" + json.dumps({"key": key, "figures": figures}))
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(journal)) from None


def _digest(value: Any) -> str:
    try:
        return str(joblib.hash(value))
    except Exception:  # what cannot be pickled cannot be told again, so it is run again
        return os.urandom(16).hex()
