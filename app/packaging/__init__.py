"""Builds the app with PyInstaller. None of this is in the app, or in the wheel."""
