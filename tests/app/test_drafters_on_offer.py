"""The picker and the Lab offer every drafter, and say what it takes or why it cannot serve."""

from dataclasses import replace

import pytest

from app.lab.page import LabPage
from app.window.pickers import DrafterPicker, Shelf
from engine.records import Kind, Prospect
from engine.request import DRAFTERS
from tests.app.stage import shown
from tests.app.window.script import click, scripted

PROSPECTS = Prospect("ngram", refusal="it cannot take a guess back"), Prospect("self", cost="2 GB")


@pytest.fixture
def lab(qtbot, stage):
    return shown(qtbot, LabPage(stage))


def test_the_picker_gives_each_cost_and_refusal(qtbot, stage):
    stage.info = replace(stage.info, prospects=PROSPECTS)
    picker = shown(qtbot, DrafterPicker("Drafter", stage, Shelf()))
    picker.fill()
    actions = {action.text().partition("\t")[0]: action for action in picker.choices.actions()}
    assert [name for name in DRAFTERS if not actions[name].isEnabled()] == ["ngram"]
    assert actions["ngram"].text().endswith("it cannot take a guess back")
    assert "2 GB" in actions["self"].text()


def test_the_lab_races_only_drafters_that_can_serve(qtbot, stage, lab):
    tab = lab.benchmark
    click(qtbot, lab.tabs.buttons[2])
    stage.info = replace(stage.info, prospects=PROSPECTS)
    stage.changed.emit()
    assert not tab.drafters["ngram"].isEnabled()
    assert "take a guess back" in tab.drafters["ngram"].toolTip()
    for name in ("lookahead", "self", "dflash"):
        click(qtbot, tab.drafters[name])
    click(qtbot, tab.action)
    arms = [arm.name for arm in stage.take().command.arms]
    assert arms == ["none", "auto", "recycle", "lookahead", "self", "dflash"]


def test_a_round_tells_its_scouts_from_its_guesses(lab):
    round_ = scripted(1, ("a", Kind.ACCEPTED), ("b", Kind.BONUS), scouts=14)
    lab.rounds.show_round(round_, [round_])
    assert lab.rounds.figures["guessed"].text() == "1"
    assert "14 rows that are no guesses" in lab.rounds.note.text()
