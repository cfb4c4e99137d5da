"""`make show` runs the whole doctor; here each test takes the part that it is about."""

import getpass
import os
import socket
from pathlib import Path

import pytest

from engine.cache.attention import AttentionCache
from engine.doctor import checks, patient, tiny
from engine.request import DRAFTERS
from engine.target.load import load_model
from models.home import hunch_home
from models.locate import locate
from tests.app.stage import break_the_verifier

ALL_CHECKS = checks.checks


@pytest.fixture
def doctor(hunch, monkeypatch):
    def run(group, *names):
        def some(folder):
            chosen = (check for check in ALL_CHECKS(folder) if check.group.startswith(group))
            return [check for check in chosen if not names or check.name in names]

        monkeypatch.setattr(checks, "checks", some)
        return hunch("doctor")

    return run


def test_every_drafter_passes_offline_and_stores_nothing(doctor, monkeypatch, tmp_path):
    monkeypatch.setenv("HUNCH_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it went online"))
    result = doctor("Plain")
    assert result.status == 0, result.out
    lines = {line.split()[0]: line for line in result.out.splitlines() if line}
    assert {"Chip", "Memory", "MLX", "Device", "BLAS"} <= lines.keys()
    assert all(" guesses kept" in lines[name] for name in DRAFTERS.keys() - {"auto", "none"})
    assert hunch_home() == tmp_path / "home" and not hunch_home().exists()


def test_a_drafter_that_it_cannot_run_is_a_failure(doctor, monkeypatch):
    monkeypatch.setitem(DRAFTERS, "oracle", "Knows")
    result = doctor("Plain", "oracle")
    assert (result.status, result.out.splitlines()[-1]) == (1, "1 of 1 checks failed.")


def test_its_models_have_every_kind_of_cache(tmp_path):
    kinds = set()
    for number, build in enumerate(checks.CACHES.values()):
        folder = tiny.write_model(tmp_path / str(number), build.family, **build.changes)
        layers = load_model(locate(folder), build.kv_bits).new_cache().layers
        kinds |= {(type(layer).__name__, getattr(layer, "window", None)) for layer in layers}
    assert kinds == {
        ("AttentionCache", None),
        ("AttentionCache", 16),
        ("QuantizedAttentionCache", None),
        ("RecurrentCache", None),
        ("ForeignCaches", None),
    }


def test_a_verifier_that_keeps_wrong_guesses_is_caught(doctor, monkeypatch):
    break_the_verifier(monkeypatch)
    result = doctor("Plain", "none", "eagle")
    assert result.status == 1
    assert "is not one that mlx-lm would choose" in result.out


def test_a_cache_that_keeps_the_wrong_rows_is_caught(doctor, monkeypatch):
    """The fault begins after the probe at load, which would otherwise fall back to chains."""
    commit, reply = AttentionCache.commit, patient.Patient._reply

    def faulty(self, *arguments):
        assert reply(self, *arguments)  # and it teaches the drafter, as earlier checks would
        monkeypatch.setattr(AttentionCache, "commit", lambda c, rows: commit(c, range(len(rows))))
        return reply(self, *arguments)

    monkeypatch.setattr(patient.Patient, "_reply", faulty)
    result = doctor("Plain", "recycle")
    assert result.status == 1
    assert "logits are up to" in result.out or "would choose" in result.out


def test_the_report_names_neither_the_user_nor_the_machine(doctor, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "someone")
    monkeypatch.setattr(socket, "gethostname", lambda: "Their-MacBook.local")
    monkeypatch.setitem(os.environ, "HOME", "/Users/someone")

    def fail():
        raise OSError(f"{Path.home()}/x, of someone on their-macbook")

    monkeypatch.setattr(checks, "_bundled_heads", fail)
    assert "FAILED  ~/x, of <user> on <host> (OSError in" in doctor("Installation").out
