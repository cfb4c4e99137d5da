"""The menu bar. Qt shows Ctrl as ⌘ on a Mac, and moves About and Quit to the app's menu."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu, QMessageBox

from app.history.export import FORMATS
from app.history.records import Chat
from app.window.pages import PAGES
from app.window.report import DoctorDialog, LogDialog

if TYPE_CHECKING:
    from app.window.main_window import MainWindow

__all__ = ["Menus"]

Key = QKeySequence.StandardKey
Test = Callable[[], object]
IDLE_MINUTES = {"Never": None, "After 5 Minutes": 5, "After 15 Minutes": 15, "After an Hour": 60}
EDITS = {
    "Undo": (Key.Undo, "undo"),
    "Redo": (Key.Redo, "redo"),
    "Cut": (Key.Cut, "cut"),
    "Copy": (Key.Copy, "copy"),
    "Paste": (Key.Paste, "paste"),
    "Select All": (Key.SelectAll, "selectAll"),
}


class Menus(QObject):
    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
        self._window = window
        self._conversation, self._store = window.chat.conversation, window.session.store
        self.actions: dict[str, QAction] = {}
        self._rules: list[tuple[Callable[[bool], None], Test]] = []
        fillers = {
            "&File": self._file,
            "&Edit": self._edit,
            "&View": self._view,
            "&Chat": self._chat,
            "&Model": self._model,
            "&Window": self._frame,
            "&Help": self._help,
        }
        for title, fill in fillers.items():
            menu = window.menuBar().addMenu(title)
            menu.aboutToShow.connect(self._refresh)
            fill(menu)
        self._conversation.changed.connect(self._refresh)
        self._store.changed.connect(self._refresh)
        window.chat.history.changed.connect(self._refresh)
        window.session.activity_changed.connect(self._refresh)
        window.session.changed.connect(self._refresh)
        self._refresh()

    def _file(self, menu: QMenu) -> None:
        window = self._window
        self._add(menu, "New Chat", window.chats.new_chat, Key.New)
        attach = self._in_chat(window.chat.composer.tray.browse)
        self._add(menu, "Attach Files…", attach, Key.Open)
        menu.addSeparator()
        for kind, keys in zip(FORMATS, ("Ctrl+Shift+E", ""), strict=True):
            export = self._with_chat(partial(window.chats.export, kind=kind))
            self._add(menu, f"Export as {kind}…", export, keys, self._has_turns)
        menu.addSeparator()
        self._add(menu, "Close Window", window.close, "Ctrl+W")
        self._add(menu, "Quit", window.close, "Ctrl+Q").setMenuRole(QAction.MenuRole.QuitRole)

    def _edit(self, menu: QMenu) -> None:
        for title, (keys, method) in EDITS.items():
            action = self._add(menu, title, partial(_tell_focus, method), keys)
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)  # fields know their keys
        menu.insertSeparator(self.actions["Cut"])
        menu.addSeparator()
        self._add(menu, "Search Chats", self._search, Key.Find)

    def _view(self, menu: QMenu) -> None:
        window = self._window
        for number, name in enumerate(PAGES, start=1):
            self._add(menu, name.title(), partial(window.pages.open, name), f"Ctrl+{number}")
        menu.addSeparator()
        sidebar = self._add(menu, "Sidebar", window.toggle_sidebar, "Ctrl+Alt+S")
        self._tick(sidebar, lambda: not window.sidebar.isHidden())
        inspector = self._add(menu, "Inspector", window.toggle_inspector, "Ctrl+Alt+I")
        self._tick(inspector, lambda: not window.chat.inspector.isHidden())
        menu.addSeparator()
        self._mirror(menu, "Token Colours", window.chat.colours.click, "colours", "Ctrl+Shift+K")
        self._mirror(menu, "Rejected Guesses", window.chat.show_rejected.click, "show_rejected")
        in_code = window.chat.toggle_rejected_in_code
        self._mirror(menu, "Rejected Guesses in Code", in_code, "rejected_in_code")

    def _chat(self, menu: QMenu) -> None:
        page, chats, conversation = self._window.chat, self._window.chats, self._conversation
        self._add(menu, "Stop", conversation.stop, "Ctrl+.", lambda: conversation.busy)
        self._add(menu, "Regenerate", self._in_chat(page.regenerate), "Ctrl+R", self._at_rest)
        self._add(menu, "Continue", self._in_chat(page.resume), "Ctrl+Shift+R", self._broken_off)
        system = partial(page.inspector.reveal, page.inspector.system)
        self._add(menu, "System Prompt", self._in_chat(system), "Ctrl+Shift+P")
        sampling = partial(page.inspector.reveal, page.inspector.sampling)
        self._add(menu, "Sampling", self._in_chat(sampling), "Ctrl+,")
        menu.addSeparator()
        self._add(menu, "Rename", self._with_chat(self._rename), "F2", self._has_turns)
        self._add(menu, "Delete", self._with_chat(chats.delete), "", self._has_turns)
        self._add(menu, "Undo Delete", chats.undelete, "", lambda: page.history.deleted)

    def _model(self, menu: QMenu) -> None:
        window, session = self._window, self._window.session
        self._mirror(menu, "Speculation", window.toolbar.speculate.click, "speculate", "Ctrl+K")
        self._add(menu, "Train a Drafter…", window.train)
        menu.addSeparator()
        self._add(menu, "Unload Now", session.unload, "", lambda: session.info and not session.busy)
        idle = menu.addMenu("Unload When Idle")
        for title, minutes in IDLE_MINUTES.items():
            action = self._add(idle, title, partial(self._store.update, unload_minutes=minutes))
            self._tick(action, partial(self._unloads_after, minutes))

    def _frame(self, menu: QMenu) -> None:
        window = self._window
        self._add(menu, "Minimize", window.showMinimized, "Ctrl+M")
        self._add(menu, "Zoom", self._zoom)

    def _help(self, menu: QMenu) -> None:
        self._add(menu, "Check This Computer…", lambda: DoctorDialog(self._window).show())
        self._add(menu, "Show Log", lambda: LogDialog(self._window).show())
        self._add(menu, "About Hunch", self._about).setMenuRole(QAction.MenuRole.AboutRole)

    def _add(
        self,
        menu: QMenu,
        title: str,
        act: Callable[[], object],
        keys: str | Key = "",
        enabled: Test | None = None,
    ) -> QAction:
        action = self.actions[title] = menu.addAction(title)
        action.setMenuRole(QAction.MenuRole.NoRole)
        action.setShortcut(QKeySequence(keys))
        action.triggered.connect(lambda: act())
        if enabled:
            self._rules.append((action.setEnabled, enabled))
        return action

    def _tick(self, action: QAction, checked: Test) -> None:
        action.setCheckable(True)
        self._rules.append((action.setChecked, checked))

    def _mirror(
        self, menu: QMenu, title: str, toggle: Callable[[], None], setting: str, keys: str = ""
    ) -> None:
        action = self._add(menu, title, toggle, keys)
        self._tick(action, lambda: getattr(self._store.current, setting))

    def _refresh(self) -> None:
        for apply, test in self._rules:
            apply(bool(test()))

    def _in_chat(self, act: Callable[[], object]) -> Callable[[], object]:
        def show_and_act() -> None:
            self._window.pages.open("chat")
            act()

        return show_and_act

    def _with_chat(self, act: Callable[[Chat], None]) -> Callable[[], None]:
        return lambda: act(self._conversation.chat)

    def _has_turns(self) -> bool:
        return bool(self._conversation.turns)

    def _at_rest(self) -> bool:
        return self._has_turns() and not self._conversation.busy

    def _broken_off(self) -> bool:
        return self._at_rest() and self._conversation.turns[-1].state != "stop"

    def _unloads_after(self, minutes: int | None) -> bool:
        return self._store.current.unload_minutes == minutes

    def _search(self) -> None:
        self._window.sidebar.show()
        self._window.chats.search.setFocus()
        self._window.chats.search.selectAll()

    def _rename(self, chat: Chat) -> None:
        self._window.sidebar.show()
        self._window.chats.rename(chat)

    def _zoom(self) -> None:
        self._window.setWindowState(self._window.windowState() ^ Qt.WindowState.WindowMaximized)

    def _about(self) -> None:
        text = f"Hunch {version('hunch')}\n\nThe same answer, sooner, and you can see why."
        QMessageBox.about(self._window, "About Hunch", text)


def _tell_focus(method: str) -> None:
    if act := getattr(QApplication.focusWidget(), method, None):
        act()
