# Does the graph earn its place? The control keeps every layer but has no edges, so each node is on its own.
extends: esc50
arms:
  No graph: {model.pool: none, model.layers: 3, edges.temporal: none, edges.neighbours: 0}
  DiffPool:
  EigenPooling: {model.pool: eigenpool}
