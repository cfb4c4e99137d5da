"""Progress bars and messages."""

from pathlib import PurePath

from PySide6.QtCore import QLocale, Qt
from PySide6.QtWidgets import QFrame, QProgressBar, QWidget

from app.widgets.basics import button, column, label, row
from models.progress import Progress

STEPS = 1000  # a bar's range is a C int, which a download's bytes overflow


def short_name(model: str) -> str:
    return PurePath(model).name or model


def describe(progress: Progress) -> str:
    name = short_name(progress.subject)
    match progress.phase:
        case "download" if progress.total:
            done, total = (
                QLocale().formattedDataSize(size, 1, QLocale.DataSizeFormat.DataSizeSIFormat)
                for size in (progress.done, progress.total)
            )
            return f"Downloading {name}: {done} of {total}"
        case "download":
            return f"Downloading {name}…"
        case "load":
            return f"Loading {name}…"
        case "measure":
            return "Measuring plain decoding on this machine…"
        case "prefill":
            return f"Reading the prompt: {progress.done:,} of {progress.total:,} tokens"


class ProgressView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.caption = label(style="muted", wrap=True, centre=True)
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.setLayout(column(self.bar, self.caption))
        self.hide()

    def show_progress(self, progress: Progress | None) -> None:
        self.setVisible(progress is not None)
        if progress:
            self.caption.setText(describe(progress))
            self.bar.setMaximum(STEPS if progress.total else 0)
            self.bar.setValue(STEPS * progress.done // max(progress.total, 1))


class Banner(QFrame):
    """Messages that stay until they are dismissed; `style` is "notice" or "error"."""

    def __init__(self, style: str) -> None:
        super().__init__()
        self.setObjectName(style)
        self.message = label(wrap=True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        layout = row(self.message, button("Dismiss", self.clear, "quiet"), margins=(14, 9, 9, 9))
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.hide()

    def add(self, text: str) -> None:
        """Show a line under the last two."""
        earlier = [line for line in self.message.text().splitlines() if line != text]
        self.message.setText("\n".join([*earlier[-2:], text]))
        self.show()

    def clear(self) -> None:
        self.message.clear()
        self.hide()
