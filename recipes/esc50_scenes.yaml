# A detector on ESC-50 that scores each node alone. Its folds give `detection_methods` their frame encoders.
extends: esc50
edges: {temporal: none, neighbours: 0}
model:
  detect: true
  pool: none
  layers: 0
  window_context: false
augment:
  time_mask: 0
train:
  epochs: 200
  batch_size: 128
  settle_norms: false
