# Accuracy under a million parameters: an ensemble of two, at under three times the cost of `esc50`.
extends: esc50
model:
  pool: eigenpool
  width: 64
  layers: 1
  members: 2
augment:
  excerpt: 2
  pitch: 6
  gain_db: 12
  splice: 0.2
train:
  epochs: 280
