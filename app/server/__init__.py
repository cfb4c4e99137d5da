"""An OpenAI-compatible server. HTTP has a thread of its own; the engine keeps the main one."""
