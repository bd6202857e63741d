# Your own sounds as a window model, which is quicker to train than a detector. Starts from the shipped `esc50`.
extends: esc50
data:
  kind: folder
augment:
  speed: 0.15
  pitch: 1
  mix: 0.3
  hiss_only: 0.05
train:
  init: shipped
  epochs: 30
  batch_size: 16
  lr: 0.002
  encoder_lr: 0.2
  balance: true
