"""The gauge must not flatter."""

import pytest

from app.inspector.speed import SpeedView
from engine.records import Kind
from tests.app.window.script import scripted

PREFILL = scripted(0, ("a", Kind.PLAIN), seconds=5.0)
KEPT = [("b", Kind.ACCEPTED), ("c", Kind.ACCEPTED), ("d", Kind.BONUS)]
REFUSED = [("b", Kind.REJECTED), ("c", Kind.REJECTED), ("d", Kind.CORRECTION)]


@pytest.fixture
def speed(qtbot):
    view = SpeedView()
    qtbot.addWidget(view)
    view.show()
    return view


def test_there_is_no_reading_before_a_measurement(speed):
    speed.show_rounds([PREFILL], live=True)
    assert speed.gauge.speedup is None
    assert speed.rate.value.text() == "–"
    assert speed.first_token.value.text() == "5.00 s"


@pytest.mark.parametrize(
    ("pieces", "reading", "rate", "per_pass", "shares"),
    [(KEPT, "1.50×", "15.0", "3.00", [1, 1]), (REFUSED, "0.50×", "5.0", "1.00", [0])],
)
def test_it_reads_wall_clock_speed_not_acceptance(speed, pieces, reading, rate, per_pass, shares):
    rounds = [scripted(index, *pieces, seconds=0.2, plain=0.1) for index in range(1, 5)]
    speed.show_rounds([PREFILL, *rounds], live=True)
    assert speed.gauge.reading == reading
    assert (speed.rate.value.text(), speed.plain_rate.value.text()) == (rate, "10.0")
    assert speed.per_pass.value.text() == per_pass
    assert speed.depths.shares == shares


def test_a_good_start_is_forgotten_and_a_good_end_does_not_stand_for_the_whole(speed):
    def reply(start, end):
        halves = [start] * 20 + [end] * 20
        return [PREFILL, *(scripted(i + 1, *p, seconds=0.2) for i, p in enumerate(halves))]

    speed.show_rounds(reply(KEPT, REFUSED), live=True)
    assert speed.gauge.reading == "0.50×"
    speed.show_rounds(reply(REFUSED, KEPT), live=False)
    assert speed.gauge.reading == "1.00×"


def test_a_parked_drafter_is_shown_until_it_returns(speed):
    parked = scripted(1, ("b", Kind.PLAIN), parked="guesses cost more than they save")
    speed.show_rounds([PREFILL, parked], live=True)
    assert speed.parked.isVisible()
    assert "guesses cost more than they save" in speed.parked.text()
    speed.show_rounds([PREFILL, parked, scripted(2, *KEPT)], live=True)
    assert not speed.parked.isVisible()
