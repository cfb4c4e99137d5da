"""The gauge and the figures of the reply being watched."""

from collections import Counter
from collections.abc import Sequence

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QFrame, QWidget

from app.history.records import Turn
from app.inspector.charts import DepthBars, Gauge
from app.inspector.pace import pace, recent
from app.inspector.timeline import Timeline
from app.widgets.basics import STRETCH, column, label, row
from engine.records import Round
from engine.summary import acceptance_by_depth, summarise

REFRESH_MS = 400  # each repaint takes a processor from the engine
UNKNOWN = "–"


class Figure(QFrame):
    def __init__(self, caption: str) -> None:
        super().__init__()
        self.setObjectName("card")
        self.value = label(UNKNOWN, "figure")
        self.setLayout(column(self.value, label(caption, "muted"), gap=1, margins=(12, 9, 4, 10)))

    def set_value(self, value: float | None, template: str) -> None:
        self.value.setText(template.format(value) if value else UNKNOWN)


class SpeedView(QWidget):
    refreshed = Signal()  # a few times a second while a reply streams

    def __init__(self) -> None:
        super().__init__()
        self._turn: Turn | None = None
        self._timer = QTimer(self, interval=REFRESH_MS)
        self._timer.timeout.connect(self._refresh)
        self.gauge = Gauge()
        self.scope = label(style="muted", centre=True)
        self.parked = label(style="muted", wrap=True, centre=True)
        self.rate = Figure("tokens a second")
        self.plain_rate = Figure("plain decoding")
        self.per_pass = Figure("tokens a pass")
        self.first_token = Figure("to first token")
        self.depths = DepthBars()
        self.kept = label(style="muted", wrap=True)
        self.timeline = Timeline()
        self.setLayout(
            column(
                self.gauge,
                self.scope,
                self.parked,
                2,
                row(self.rate, self.plain_rate),
                row(self.per_pass, self.first_token),
                8,
                label("Guesses kept by depth, %", "heading"),
                self.depths,
                self.kept,
                8,
                label("Tokens a round", "heading"),
                self.timeline,
                STRETCH,
            )
        )
        self._refresh()

    def watch(self, turn: Turn | None) -> None:
        self._turn = turn
        self._refresh()

    def show_rounds(self, rounds: Sequence[Round], *, live: bool) -> None:
        """A live reply reads its recent speed; a finished one, its speed as a whole."""
        speed = pace(recent(rounds) if live else rounds)
        self.gauge.set_speedup(speed.speedup if speed else None)
        self.rate.set_value(speed.tokens_per_second if speed else None, "{:.1f}")
        self.plain_rate.set_value(speed.plain_tokens_per_second if speed else None, "{:.1f}")
        scope = "Right now" if live else "Over the whole reply"
        self.scope.setText(scope if speed else "Measured as the model replies")
        parked = rounds[-1].parked if rounds else None
        self.parked.setText(f"Speculation is parked: {parked}" if parked else "")
        self.parked.setVisible(bool(parked))

        summary = summarise(rounds) if rounds else None
        self.per_pass.set_value(summary.tokens_per_pass if summary else None, "{:.2f}")
        self.first_token.set_value(summary.first_token_seconds if summary else None, "{:.2f} s")
        self.depths.set_shares(acceptance_by_depth(rounds))
        self.kept.setText(_tally(rounds))
        self.timeline.show_rounds(rounds)

    def _refresh(self) -> None:
        live = self._turn is not None and self._turn.state == "streaming"
        self.show_rounds(self._turn.latest_rounds if self._turn else [], live=live)
        if live:
            self._timer.start()
        else:
            self._timer.stop()
        self.refreshed.emit()


def _tally(rounds: Sequence[Round]) -> str:
    """What each drafter guessed, and how much of it was kept."""
    made = Counter(guess.source for round_ in rounds for guess in round_.guesses)
    kept = Counter(round_.guesses[node].source for round_ in rounds for node in round_.path)
    names = sorted(made, key=lambda name: -kept[name])
    lines = [f"{name}: {kept[name]:,} of {made[name]:,} guesses kept" for name in names]
    return "\n".join(lines) or "No guesses so far"
