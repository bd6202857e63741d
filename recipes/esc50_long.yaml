# `esc50` with EigenPooling, for three times as long.
extends: esc50
model:
  pool: eigenpool
train:
  epochs: 300
