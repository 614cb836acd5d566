"""Every Python example in the manual runs, and every link leads somewhere."""

import doctest
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dynaq as dq
from dynaq.cli import app, main
from support import with_opens

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


LONG = pytest.mark.one_backend("the examples take more steps than the twin can in a moment")
NO_KERNEL = pytest.mark.one_backend("it only reads the manual")


@LONG
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with_opens(dq.simulate.mean_reverting(1000)["close"]).to_csv("prices.csv")
    namespace = {"__name__": "__main__"}
    for number, example in enumerate(examples(page), 1):
        exec(compile(example, f"{page.name}, example {number}", "exec"), namespace)


@LONG
def test_the_examples_in_docstrings_give_what_they_show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [module.name for module in pkgutil.walk_packages(dq.__path__, "dynaq.")]
    known = {"dq": dq, "np": np, "pd": pd}
    results = [
        doctest.testmod(import_module(name), globs=known, optionflags=doctest.NORMALIZE_WHITESPACE)
        for name in names
        if not name.startswith("dynaq._")
    ]
    assert sum(result.attempted for result in results) > 50
    assert sum(result.failed for result in results) == 0


@NO_KERNEL
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@NO_KERNEL
def test_the_reference_lists_every_name_and_command():
    names, commands = ((ROOT / "docs" / page).read_text("utf-8") for page in ("api.md", "cli.md"))
    assert [name for name in dq._HOME_OF if f"`{name}" not in names] == []
    for command in app.registered_commands:
        assert f"`dynaq {command.callback.__name__}" in commands


@LONG
def test_the_tutorial_can_be_followed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / "tutorial.md"
    exec(examples(page)[0], {})
    commands = re.findall(
        r"^dynaq (\w+ (?:prices|policy).*)", page.read_text("utf-8"), re.MULTILINE
    )
    assert [main(command.split()) for command in commands] == [0] * 4
    assert capsys.readouterr().out.startswith("Edge: ")
