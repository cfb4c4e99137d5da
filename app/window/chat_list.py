"""The saved chats in the sidebar: search, open, rename, export, delete and undo."""

from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import (
    QAbstractListModel,
    QModelIndex,
    QPersistentModelIndex,
    QPoint,
    Qt,
    Signal,
)
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QListView, QMenu, QWidget

from app.chat.page import ChatPage
from app.history.export import FORMATS, export, file_name
from app.history.records import Chat, Entry, title_from
from app.widgets.basics import STRETCH, button, column, label, row
from app.widgets.file_dialogs import ask_where_to_save
from app.widgets.icons import IconButton
from app.widgets.status import Offer
from models.errors import HunchError

__all__ = ["ChatList"]

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
ROOT = QModelIndex()


class Entries(QAbstractListModel):
    renamed = Signal(str, str)  # a chat's id, and its new name

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.entries: list[Entry] = []

    def set_entries(self, entries: list[Entry]) -> None:
        if [entry[:2] for entry in entries] != [entry[:2] for entry in self.entries]:
            self.beginResetModel()  # which would end a rename, so only when it must
            self.entries = entries
            self.endResetModel()

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.entries)

    def data(self, index: Index, role: int = Role.DisplayRole) -> str | None:
        shown = role in (Role.DisplayRole, Role.EditRole, Role.AccessibleTextRole)
        return self.entries[index.row()].title if shown else None

    def flags(self, index: Index) -> Qt.ItemFlag:
        return super().flags(index) | Qt.ItemFlag.ItemIsEditable

    def setData(self, index: Index, value: Any, role: int = Role.EditRole) -> bool:
        self.renamed.emit(self.entries[index.row()].id, title_from(value))
        return True


class ChatList(QWidget):
    opened = Signal()  # the user turned to a chat, or must see a message beside it

    def __init__(self, page: ChatPage) -> None:
        super().__init__()
        self._page, self._history, self._conversation = page, page.history, page.conversation
        self.model = Entries(self)
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True, maxLength=200)
        self.search.setAccessibleName("Search the chats")
        self.view = self._make_view()
        self.empty = label(style="muted", wrap=True, centre=True)
        self.undo = button("Undo", self.undelete, "quiet")
        self.deleted = Offer("card", self.undo)
        self.new = IconButton("plus", "New chat", self.new_chat)
        heading = row(10, label("Chats", "muted"), STRETCH, self.new, gap=0)
        self.setLayout(column(heading, self.search, self.empty, self.view, self.deleted, gap=6))
        self.search.textChanged.connect(self._refresh)
        self.search.returnPressed.connect(lambda: self._open(self.model.index(0)))
        self.model.renamed.connect(self._rename, Qt.ConnectionType.QueuedConnection)
        self._history.changed.connect(self._refresh)
        self._conversation.reset.connect(self._mark_open_chat)
        self._refresh()

    def new_chat(self) -> None:
        self._page.new_chat()
        self.opened.emit()

    def rename(self, chat: Chat) -> None:
        if not self._index_of(chat).isValid():
            self.search.clear()
        self.view.edit(self._index_of(chat))

    def delete(self, chat: Chat) -> None:
        self._conversation.stop(chat.id)
        if chat is self._conversation.chat:
            self._conversation.open()
        if chat.turns:
            self._history.delete(Entry(chat.id, chat.title, chat.updated))

    def undelete(self) -> None:
        if entry := self._history.undelete():
            self._turn_to(entry.id)

    def export(self, chat: Chat, kind: str) -> None:
        write = partial(self._write, chat, kind)
        ask_where_to_save(self, "Export the chat", kind, file_name(chat, kind), write)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Keys that the search field and the list have passed on."""
        deleting = event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace)
        if event.key() == Qt.Key.Key_Down and self.search.hasFocus():
            self.view.setFocus()
        elif event.key() == Qt.Key.Key_Escape and self.search.text():
            self.search.clear()
        elif deleting and self.view.hasFocus() and (chat := self._at(self.view.currentIndex())):
            self.delete(chat)
        elif event.key() == Qt.Key.Key_Return and self.view.hasFocus():
            self._open(self.view.currentIndex())  # on a Mac, Return does not activate a row
        else:
            super().keyPressEvent(event)

    def _make_view(self) -> QListView:
        view = QListView()
        view.setObjectName("chats")
        view.setAccessibleName("Saved chats")
        view.setModel(self.model)
        view.setUniformItemSizes(True)
        view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        view.setEditTriggers(QListView.EditTrigger.DoubleClicked)
        view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        view.customContextMenuRequested.connect(self._show_menu)
        view.clicked.connect(self._open)
        return view

    def _show_menu(self, point: QPoint) -> None:
        if chat := self._at(self.view.indexAt(point)):
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            menu.addAction("Rename", partial(self.rename, chat))
            for kind in FORMATS:
                menu.addAction(f"Export as {kind}…", partial(self.export, chat, kind))
            menu.addSeparator()
            menu.addAction("Delete", partial(self.delete, chat))
            menu.aboutToHide.connect(self._mark_open_chat)
            menu.popup(self.view.mapToGlobal(point))

    def _at(self, index: QModelIndex) -> Chat | None:
        entries = self.model.entries
        return self._conversation.find(entries[index.row()].id) if index.isValid() else None

    def _index_of(self, chat: Chat) -> QModelIndex:
        rows = (row for row, entry in enumerate(self.model.entries) if entry.id == chat.id)
        return self.model.index(next(rows, -1))

    def _open(self, index: QModelIndex) -> None:
        if index.isValid():
            self._turn_to(self.model.entries[index.row()].id)

    def _turn_to(self, key: str) -> None:
        if chat := self._conversation.find(key):
            self._conversation.open(chat)
        self.opened.emit()

    def _rename(self, key: str, name: str) -> None:
        if chat := self._conversation.find(key):
            chat.name = name
            self._history.save(chat)

    def _write(self, chat: Chat, kind: str, name: str) -> None:
        try:
            export(chat, Path(name), kind)
        except HunchError as error:
            self._page.errors.add(str(error))
            self.opened.emit()

    def _refresh(self) -> None:
        words, deleted = self.search.text(), len(self._history.deleted)
        self.model.set_entries(self._history.entries(words))
        self.empty.setText(
            "\nNo chat holds these words." if words else "\nYour chats are kept here."
        )
        self.empty.setVisible(not self.model.entries)
        self.deleted.say(f"{deleted} chat{'s' * (deleted > 1)} deleted" if deleted else None)
        self._mark_open_chat()

    def _mark_open_chat(self) -> None:
        if self.view.state() != QListView.State.EditingState:
            self.view.setCurrentIndex(self._index_of(self._conversation.chat))
