# Every method on ESC-10, with frames as nodes.
extends: esc50_frames
data:
  kind: esc10
model:
  pool_size: 10
arms:
  DiffPool:
  DiffPool, no link loss: {loss.link: 0}
  EigenGCN-1: {model.pool: eigenpool, model.modes: 1}
  EigenGCN-2: {model.pool: eigenpool, model.modes: 2}
  EigenGCN-3: {model.pool: eigenpool, model.modes: 3}
  GCN: {model.pool: none, model.layers: 3, model.aggregation: gcn}
  GraphSAGE: {model.pool: none, model.layers: 3}
  Set2Set: {model.pool: set2set, model.layers: 3}
  DGCNN: {model.pool: sortpool, model.layers: 3}
  Random assignments: {model.pool: random}
  No edges: {model.pool: none, model.layers: 3, edges.temporal: none, edges.neighbours: 0}
  No graph layers: {model.pool: none, model.layers: 0, model.head: 256}
