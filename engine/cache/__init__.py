"""A model's memory of a text, and how each kind of it takes back rejected guesses."""
