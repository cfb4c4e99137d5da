"""Disk and network work, off the window's thread."""

import threading
from collections.abc import Callable
from typing import TypeVar

from PySide6.QtCore import QObject, QTimer

from models.errors import HunchError

__all__ = ["in_background"]

POLL_MS = 15
Result = TypeVar("Result")


def in_background(
    owner: QObject,
    work: Callable[[], Result],
    on_done: Callable[[Result], object],
    on_error: Callable[[HunchError], object],
) -> None:
    """One of the two is called on the window's thread, unless `owner` is gone by then.

    The thread touches nothing of Qt's, and does not keep the app from quitting.
    """
    results: list[Result] = []
    errors = [HunchError("Hunch met an unexpected error; try again.")]

    def attempt() -> None:
        try:
            results.append(work())
        except HunchError as error:
            errors.append(error)

    def look() -> None:
        if thread.is_alive():
            return
        timer.stop()
        timer.deleteLater()
        if results:
            on_done(results[0])
        else:
            on_error(errors[-1])

    thread = threading.Thread(target=attempt, name="library", daemon=True)
    thread.start()
    timer = QTimer(owner, interval=POLL_MS)
    timer.timeout.connect(look)
    timer.start()
