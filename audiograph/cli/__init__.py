"""The command line: `key=value` arguments, shared options, help and exit status. Nothing here imports torch."""
