import contextlib
import copy
import errno
import hashlib
import os
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynaq as dq
from dynaq import storage
from support import daily, using

STORED = Path(__file__).parent / "stored" / "v1"
FILES = sorted(STORED.glob("*.dynaq"))
BARS = dq.simulate.mean_reverting(600)
WAVE = daily([100 + abs(i % 12 - 6) for i in range(44)])


def use(loaded):
    """Take a loaded object through the core."""
    if isinstance(loaded, dq.Strategy):
        trader = loaded.trader(WAVE)
        trader.adjust(2.0)
        trader.explain()
        loaded.targets(WAVE)
    elif isinstance(loaded, dq.QLearner):
        loaded.start(0)
        loaded.step(0, 1.0)
        loaded.plan(50)
    else:
        loaded.follow(loaded.grid.states([WAVE.to_numpy()]))


def within(new, old):
    """The settings that an older file has too."""
    return {key: within(new[key], old[key]) for key in old} if isinstance(old, dict) else new


def test_a_strategy_moves_between_backends_whole(tmp_path):
    options = {"costs": dq.Costs(3, 1, 1e-4, 0.01), "positions": (-2, 2), "seed": 7, "cash": 5e4}
    with using("compiled"):
        strategy = dq.Strategy(learner="q", sizing="units", **options).fit(BARS)
        strategy.save(tmp_path / "a.dynaq")
    with using("python"):
        loaded = dq.load(tmp_path / "a.dynaq")
        assert loaded.targets(BARS).equals(strategy.targets(BARS))
        loaded.fit(BARS).save(tmp_path / "b.dynaq")
    assert (tmp_path / "a.dynaq").read_bytes() == (tmp_path / "b.dynaq").read_bytes()


def test_the_fingerprint_follows_the_training_bars():
    nudged = BARS.copy()
    nudged.iloc[300, 0] += 1e-9
    prints = [dq.Strategy().fit(bars).training.fingerprint for bars in (BARS, BARS.copy(), nudged)]
    assert prints[0] == prints[1] != prints[2]


def test_a_version_1_strategy_opens():
    strategy = dq.load(STORED / "strategy.dynaq")
    assert (strategy.costs.bps, strategy.seed, strategy.training.n_bars) == (7, 3, 1500)
    expected = [0, 0, -1, -1, -1, 0, 0, 1, 1, 1, 1, 1, 0, 0, -1, -1, -1, -1, 0, 1, 1, 1, 1]
    assert strategy.targets(WAVE)[21:].tolist() == expected


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_every_stored_file_opens_and_is_written_back_whole(path, tmp_path):
    copy.deepcopy(dq.load(path)).save(tmp_path / "again.dynaq")
    (kind, before), (same_kind, after) = map(storage.read, (path, tmp_path / "again.dynaq"))
    if kind == "learner":  # version 2 gives this figure another name
        before.settings["cursor"]["total"] = before.settings["cursor"].pop("gain")
    assert (kind, before.settings) == (same_kind, within(after.settings, before.settings))
    if kind in ("learner", "strategy"):  # the tasks' tables change their layout
        np.testing.assert_equal(before.arrays, {name: after.arrays[name] for name in before.arrays})
    dq.load(tmp_path / "again.dynaq").save(tmp_path / "third.dynaq")
    assert (tmp_path / "third.dynaq").read_bytes() == (tmp_path / "again.dynaq").read_bytes()
    assert (tmp_path / "third.dynaq").read_bytes()[8:12] == struct.pack("<I", 2)


@given(st.sampled_from(FILES), st.integers(0, 2**40), st.integers(1, 255), st.booleans())
def test_any_damage_is_caught(tmp_path, path, place, flip, cut):
    content = bytearray(path.read_bytes())
    content[place % len(content)] ^= flip
    (tmp_path / "bad").write_bytes(content[: place % len(content)] if cut else content)
    with pytest.raises(ValueError, match=r"damaged|newer"):
        dq.load(tmp_path / "bad")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
@settings(max_examples=int(os.environ.get("DYNAQ_MUTATIONS", "60")))
@given(seed=st.integers(0, 2**32))
def test_a_mutated_file_with_a_right_checksum_is_refused_or_safe(tmp_path, path, seed):
    random, content = np.random.default_rng(seed), bytearray(path.read_bytes()[:-32])
    arrays_start = 24 + struct.unpack_from("<I", content, 12)[0]
    digits = [i for i in range(24, arrays_start) if chr(content[i]).isdigit()]
    for _ in range(random.integers(1, 4)):
        if random.random() < 0.4:
            content[random.choice(digits)] = random.choice(list(b"0123456789-"))
        else:
            content[random.integers(arrays_start, len(content))] = random.choice(
                [0, 1, 9, 127, 255]
            )
    (tmp_path / "odd").write_bytes(content + hashlib.sha256(content).digest())
    try:
        loaded = dq.load(tmp_path / "odd")
    except ValueError as error:
        assert "damaged" in str(error)  # noqa: PT017
        return
    assert loaded.kind == storage.read(path)[0]
    with contextlib.suppress(ValueError):
        use(loaded)


def test_newer_oversized_and_foreign_files_are_named_as_such(tmp_path, monkeypatch):
    content, path = (STORED / "strategy.dynaq").read_bytes(), tmp_path / "file"
    path.write_bytes(content[:8] + struct.pack("<I", 3) + content[12:])
    with pytest.raises(ValueError, match=r"version 3.*upgrade"):
        dq.load(path)
    path.write_text("Date,Close\n2024-01-01,100\n")
    with pytest.raises(ValueError, match="not a file that dynaq saved"):
        dq.load(path)
    monkeypatch.setattr(storage, "MAX_FILE_BYTES", 100)
    with pytest.raises(ValueError, match="limit"):
        dq.load(STORED / "strategy.dynaq")


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "policy").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*policy"):
        dq.Strategy().fit(BARS).save(tmp_path / "policy")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_kill_during_a_write_leaves_the_old_file_whole(tmp_path):
    (tmp_path / "policy").write_text("old")
    script = (
        "import os, dynaq; os.fsync = lambda _: os.kill(os.getpid(), 9); "
        "dynaq.QLearner(5, 2).save('policy')"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    )
    assert (tmp_path / "policy").read_text() == "old"
