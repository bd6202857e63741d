"""What every command needs from its process: errors, files, the terminal, workers."""
