# The most accurate model under a million parameters: an ensemble of three, at three times the cost of `esc50`.
extends: esc50
model:
  pool: eigenpool
  width: 96
  members: 3
train:
  epochs: 95
