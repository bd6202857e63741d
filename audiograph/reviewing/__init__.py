"""Listening to detections in a local web page, and keeping the decisions as a manifest."""
