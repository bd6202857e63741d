# `esc50_long` beside its control, which keeps every member and layer but has no edges.
extends: esc50_long
arms:
  No graph: {model.pool: none, model.layers: 2, edges.temporal: none, edges.neighbours: 0}
  EigenPooling:
