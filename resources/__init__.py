"""Data that ships with Hunch."""
