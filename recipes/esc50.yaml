# ESC-50 from scratch: a small conv frame encoder, residual graph layers and DiffPool.
data:
  kind: esc50
audio:
  range_db: 70
model:
  clusters: 4
  weigh_readout: true
  head_dropout: 0.3
loss:
  smoothing: 0.1
augment:
  speed: 0.3
  pitch: 4
  gain_db: 6
  low_pass: 0.05
  crop: 0.1
  mix: 0.5
  hiss: 0.2
  hiss_only: 0.01
  time_mask: 0.15
  mel_mask: 0.18
train:
  epochs: 100
  settle_norms: true
