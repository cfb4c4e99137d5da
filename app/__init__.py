"""What a person or a client touches: the window and the command line."""
