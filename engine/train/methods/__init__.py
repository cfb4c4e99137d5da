"""How each kind of head is sized, started and run while it learns."""
