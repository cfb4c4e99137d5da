"""Small networks that guess from the target's hidden states, one file a published layout."""
