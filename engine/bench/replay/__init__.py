"""Timing the real loop on a model that is not at hand.

A `recording` keeps each round's draft and what was kept of it. `shapes` writes a random-weight
target whose next token is known, a `drafter` guesses it as recorded, and `run` times the two.
"""
