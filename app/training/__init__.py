"""Training a drafter from the window, and reading the files that it may learn from."""
