# Accuracy under a million parameters: an ensemble of four, at under three times the cost of `esc50`.
extends: esc50
model:
  pool: eigenpool
  width: 64
  layers: 1
  members: 4
augment:
  excerpt: 2
  gain_db: 12
  mix: 0.4
train:
  epochs: 135
