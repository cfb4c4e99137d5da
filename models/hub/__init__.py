"""Talking to the Hugging Face Hub. Its HTTP client is slow to import, so import this late."""
