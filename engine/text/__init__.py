"""From messages to tokens, and from tokens back to text that can be shown."""
