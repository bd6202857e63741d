# What should relate the nodes of a detector? All arms of a fold share that fold's frozen frame encoder, from
#   audiograph train recipe=esc50 train.epochs=40 final=false out=runs/encoders
extends: esc50
edges:
  temporal: chain
model:
  detect: true
  pool: none
  layers: 0
augment:
  time_mask: 0
scenes:
  count: 16000
thresholds:
  events: 0.5
train:
  init: runs/encoders
  inherit: encoder
  epochs: 20
  settle_norms: false
arms:
  No graph: {model.layers: 5, model.window_context: false, edges.temporal: none, edges.neighbours: 0}
  Graph layers: {model.layers: 2, model.learned_layers: 2}
  DiffPool: {model.layers: 1, model.learned_layers: 2, model.pool: diffpool}
  EigenPooling: {model.layers: 1, model.learned_layers: 2, model.pool: eigenpool, model.pool_size: 12}
  GRU: {model.sequence: gru, model.sequence_layers: 3, edges.neighbours: 0}
  Attention: {model.sequence: attention, model.sequence_layers: 3, edges.neighbours: 0}
