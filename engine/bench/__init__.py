"""The benchmark. Start at `plan` (what to run), `run` (running it) and `results` (what came of it).

`plan`, `prompts`, `results`, `report` and `plot` are plain data, importable without MLX.
"""
