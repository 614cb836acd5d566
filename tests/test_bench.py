"""`dynaq bench`. The gate is tested on a made-up clock, so no test depends on real timings."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from dynaq.bench import cases, timing
from dynaq.bench.cases import CASES, REFERENCE_STEPS, Case
from dynaq.cli import main

NO_KERNEL = pytest.mark.one_backend("reaches no kernel")


class Machine:
    """The reference loop takes 1 s of CPU here, and each case as long as `work` says."""

    def __init__(self):
        self.cpu = self.wall = self.asleep = 0.0
        self.slowness = self.load = 1.0
        self.work = {"first": lambda: 2.0, "second": lambda: 0.5}

    def spend(self, seconds, asleep=0.0):
        self.cpu += seconds * self.slowness
        self.wall += seconds * self.slowness * self.load + asleep


@pytest.fixture
def machine(monkeypatch, tmp_path, capsys):
    """A made-up machine, with its baseline.json in the working folder."""
    fake = Machine()
    clocks = {"process_time": lambda: fake.cpu, "perf_counter": lambda: fake.wall}
    monkeypatch.setattr(timing, "time", SimpleNamespace(**clocks, monotonic=lambda: fake.wall))
    monkeypatch.setattr(timing, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setattr(timing, "reference_loop", lambda: fake.spend(1.0))

    def case(name):
        sizes = {"compiled": REFERENCE_STEPS // 10}
        return Case(lambda size: lambda: fake.spend(fake.work[name](), fake.asleep), "bar", sizes)

    made_up = {name: case(name) for name in fake.work}
    for module in (cases, timing):
        monkeypatch.setattr(module, "CASES", made_up)
    monkeypatch.chdir(tmp_path)
    assert main(["bench", "--json"]) == 0
    (tmp_path / "baseline.json").write_text(capsys.readouterr().out)
    return fake


def gate(capsys, *options):
    status = main(["bench", "--json", "--baseline", "baseline.json", *options])
    return status, json.loads(capsys.readouterr().out)


@pytest.mark.filterwarnings("error")
def test_every_case_runs_without_a_warning_and_is_in_the_manual():
    manual = (Path(__file__).parents[1] / "docs/benchmarking.md").read_text("utf-8")
    for name, case in CASES.items():
        case.setup(case.size)()
        assert f"| `{name}` |" in manual


@NO_KERNEL
def test_a_cost_is_reference_steps_for_each_unit(machine, capsys):
    _, run = gate(capsys)
    assert run["cases"]["first"] == {"unit": "bar", "seconds": 2 / 5000, "cost": 20, "change": 0}
    assert main(["bench", "--baseline", "baseline.json", "--case", "second"]) == 0
    row = capsys.readouterr().out.splitlines()[-1]
    assert row.split() == ["second", "100", "us", "bar", "5.00", "+0%"]


@NO_KERNEL
@pytest.mark.parametrize("load", [1, 4])
def test_a_slower_case_fails_and_a_slower_machine_does_not(machine, capsys, load):
    machine.slowness, machine.load = 3, load
    assert gate(capsys)[0] == 0
    machine.work["second"] = lambda: 0.75
    status, run = gate(capsys)
    assert (status, run["slower"]) == (3, ["second"])
    assert run["cases"]["second"]["change"] == pytest.approx(0.5)
    assert gate(capsys, "--tolerance", "0.6")[0] == 0


@NO_KERNEL
def test_a_noisy_spell_is_timed_again(machine, capsys):
    calm_from = machine.wall + 20
    machine.work["second"] = lambda: 1.5 if machine.wall < calm_from else 0.5
    assert main(["bench", "--baseline", "baseline.json"]) == 0
    assert "timing again" in capsys.readouterr().err


@NO_KERNEL
def test_waiting_counts_only_on_a_quiet_machine(machine, capsys):
    machine.asleep = 1
    assert gate(capsys)[0] == 3
    machine.load = 2
    assert gate(capsys)[0] == 0


@NO_KERNEL
def test_a_baseline_of_other_cases_and_libraries(machine, capsys, tmp_path):
    old = {"cases": {"first": {"cost": 40}, "gone": {"cost": 1}}, "environment": {"numpy": "1.0"}}
    (tmp_path / "old.json").write_text(json.dumps(old), "utf-16")  # as PowerShell redirects
    assert main(["bench", "--baseline", "old.json"]) == 0
    printed = capsys.readouterr()
    assert [row.split()[-1] for row in printed.out.splitlines()[-2:]] == ["-50%", "new"]
    assert "numpy was 1.0" in printed.err
    assert main(["bench", "--baseline", "old.json", "--case", "second"]) == 1


@NO_KERNEL
@pytest.mark.parametrize("cost", ["", "[]", "0", "NaN", '"1"', "null"])
def test_a_damaged_baseline_is_an_error_and_never_a_pass(tmp_path, capsys, cost):
    path = tmp_path / "baseline.json"
    path.write_text(f'{{"environment": {{}}, "cases": {{"train": {{"cost": {cost}}}}}}}')
    assert main(["bench", "--baseline", str(path)]) == 1
    assert "is not a baseline" in capsys.readouterr().err
