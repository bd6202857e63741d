"""Graph layers on dense batches: `x` (B, N, F), `adj` (B, N, N), `mask` (B, N), true at real nodes.

No result depends on what padded rows and columns hold, provided that it is finite.
"""
