"""Classifying recordings: windows, clips, events, output formats and resuming."""
