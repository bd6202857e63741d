"""Whole models, assembled from a recipe, and their checkpoints."""
