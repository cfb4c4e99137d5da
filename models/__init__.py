"""Where weights come from: finding, downloading and checking checkpoints."""
