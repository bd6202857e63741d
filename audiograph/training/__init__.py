"""One training loop, and cross-validation around it."""
