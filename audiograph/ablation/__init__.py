"""Grids of training runs, time-shift probes, and paired statistics."""
