"""The guessers, one file a method. `protocol` says what they do; `table` lists them."""
