"""In place of PyInstaller's hook, so that a plugin that is left out brings no libraries."""

from PyInstaller.utils.hooks.qt import add_qt6_dependencies

from app.packaging.contents import wanted_plugins

hiddenimports, binaries, datas = add_qt6_dependencies(__file__)
binaries = wanted_plugins(binaries)
