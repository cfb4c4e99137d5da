"""Deciding how much to guess: time is what counts."""
