"""Typed recipes and command options. Nothing here imports torch."""
