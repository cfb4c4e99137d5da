"""The self-check: every drafter and kind of cache on tiny models, held against mlx-lm."""
