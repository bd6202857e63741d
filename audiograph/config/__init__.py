"""The typed recipe, its lookup and its dotted keys. Nothing here imports torch."""
