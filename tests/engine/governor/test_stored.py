"""The files of earlier releases still open, and today's come back as they were written."""

import json

import numpy as np
import pytest

from engine.decode.calibration import FORMAT
from engine.governor.statistics import DrafterStatistics
from engine.records import ROOT
from engine.tree import Node
from tests.engine.governor.curves import CURVES
from tests.engine.governor.simulation import Head, Machine, Pattern, Task, Text, play


def test_a_calibration_without_trees_prices_them_as_chains():
    steps = [
        {"rows": rows, "seconds": 0.02 + rows / 100, "per_token": 3e-5, "seen": 9}
        for rows in (0, 1, 2, 3, 4)
    ]
    old = {"steps": steps, "drafts": {"head": {"first": 0.003, "deeper": 0.002}}, "heat": 2.0}
    costs = FORMAT.convert({"version": 1, "costs": old}, "old").costs
    assert costs.passes(0, forks=True) == pytest.approx([0.06, 0.08, 0.10, 0.12])
    assert [(step.rows, step.seen) for step in costs.forked] == [(3, 0), (4, 0)]
    assert [costs.draft("head", 2, n) for n in (0, 1000)] == pytest.approx([0.01, 0.02])


def test_counts_by_confidence_become_a_drafters_usual_trust(tmp_path):
    accepted = {"sound": 8.0, "weak": 3.0, "useless": 0.0}
    bins = {key: [[count, 8.0, 10.0]] * 10 for key, count in accepted.items()}
    file = tmp_path / "old.json"
    file.write_text(json.dumps({"version": 2, "bins": bins | {"unused": [[0, 0, 0]] * 10}}))
    statistics, guess = DrafterStatistics.read(file), [Node(1, ROOT, 0.8, "")]
    assert statistics.records.keys() == accepted.keys()
    chances = [statistics.tracker(key).calibrate(guess)[0].chance for key in accepted]
    assert chances == pytest.approx([0.8, 0.3, 0], abs=0.03)


@pytest.fixture
def saved(tmp_path):
    statistics, file = DrafterStatistics(), tmp_path / "learnt.json"
    text = Text(Task(0.6, copied=1), 100)
    play(Machine(CURVES["M5 Max"]), text, [Pattern(), Head()], statistics=statistics)
    statistics.save(file)
    return statistics, file


def test_what_is_learnt_comes_back(saved):
    def arrays(statistics):
        logits = [*statistics.gates.values(), *(r.calibration for r in statistics.records.values())]
        trust = [record.trust for record in statistics.records.values()]
        return [*trust, *(array for each in logits for array in (each.weights, each.evidence))]

    statistics, file = saved
    assert all(array.any() for array in arrays(statistics))
    np.testing.assert_equal(arrays(DrafterStatistics.read(file)), arrays(statistics))


def test_an_entry_of_the_wrong_size_is_learnt_again(saved):
    _, file = saved
    fields = json.loads(file.read_text())
    fields["trust"]["pattern greedy"].pop()
    fields["calibrations"]["head greedy"]["evidence"].pop()
    fields["gates"]["pattern, head greedy"] = {"weights": [1.0], "evidence": [1.0]}
    file.write_text(json.dumps(fields))
    statistics = DrafterStatistics.read(file)
    assert list(statistics.records) == ["head greedy"]
    assert not statistics.records["head greedy"].calibration.weights.any()
    assert not statistics.gate([Pattern(), Head()], "greedy").logit.weights.any()
