"""Qt tabs through widgets in the order they were made, which is not how a transcript reads."""

from collections.abc import Iterable
from itertools import pairwise

from PySide6.QtWidgets import QWidget


def chain_tab_stops(stops: Iterable[QWidget]) -> None:
    for first, second in pairwise(stops):
        QWidget.setTabOrder(first, second)
