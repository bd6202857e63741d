# What should relate the nodes of a detector? Every arm of a fold shares that fold's frozen frame encoder, so first run
#   audiograph train recipe=esc50_scenes final=false out=runs/esc50_scenes
extends: esc50_scenes
edges: {temporal: chain, neighbours: 4}
model:
  window_context: true
train:
  init: runs/esc50_scenes
  encoder_lr: 0
  epochs: 30
  batch_size: 32
arms:
  No graph: {model.layers: 5, model.window_context: false, edges.temporal: none, edges.neighbours: 0}
  No graph, window summary: {model.layers: 5, edges.temporal: none, edges.neighbours: 0}
  Graph layers: {model.layers: 2, model.learned_layers: 2}
  DiffPool: {model.layers: 1, model.learned_layers: 2, model.pool: diffpool}
  EigenPooling: {model.layers: 1, model.learned_layers: 2, model.pool: eigenpool, model.pool_size: 12}
  GRU: {model.sequence: gru, model.sequence_layers: 3, edges.neighbours: 0}
  Attention: {model.sequence: attention, model.sequence_layers: 3, edges.neighbours: 0}
