"""Every Python example in the manual runs, and every link leads somewhere."""

import re
from pathlib import Path

import pytest

import dynaq as dq
from dynaq.cli import app
from support import with_opens

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with_opens(dq.simulate.mean_reverting(1000)["close"]).to_csv("prices.csv")
    namespace = {"__name__": "__main__"}
    for number, example in enumerate(examples(page), 1):
        exec(compile(example, f"{page.name}, example {number}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_lists_every_name_and_command():
    names, commands = ((ROOT / "docs" / page).read_text("utf-8") for page in ("api.md", "cli.md"))
    assert [name for name in dq._HOME_OF if f"`{name}" not in names] == []
    for command in app.registered_commands:
        assert f"`dynaq {command.callback.__name__}" in commands
