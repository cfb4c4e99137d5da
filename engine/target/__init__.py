"""mlx-lm's models, unforked, made to score trees and show their hidden states."""
