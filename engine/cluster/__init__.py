"""One model over several processes. Rank 0, the leader, is the engine; the others follow it.

The window reads `hosts`, so this file imports nothing.
"""
