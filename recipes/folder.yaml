# A detector for your own sounds, from class folders, a manifest or annotated recordings. Starts from the shipped model.
audio:
  range_db: 70
edges:
  temporal: chain
model:
  detect: true
  width: 160
  layers: 1
  learned_layers: 2
  clusters: 4
  weigh_readout: true
  head_dropout: 0.3
loss:
  smoothing: 0.1
augment:
  speed: 0.15
  pitch: 1.5
  gain_db: 6
  low_pass: 0.1
  mel_mask: 0.15
scenes:
  sounds: 1, 0.7, 0.4
  empty: 0.15
  background: 0.85
  background_db: 0, 25
  rooms: 0.3
train:
  init: shipped
  epochs: 30
  min_steps: 16
  lr: 0.001
  encoder_lr: 0.3
  balance: true
  settle_norms: true
thresholds:
  clips: 0.4
