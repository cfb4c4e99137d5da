"""The engine's child process, and the window's side of the pipe to it."""
