# ENZYMES in the TU format: ten seeded 80/10/10 splits, with the epoch chosen on validation.
data:
  kind: tu
  splits: 10
model:
  width: 64
  norm: batch
  assign_ratio: 0.1
  pool_size: 10
  head_dropout: 0.3
loss:
  link: 0.1
train:
  epochs: 30
