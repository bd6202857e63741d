"""Labelled data: finding it, splitting it, and caching its frames."""
