# The core time-shift grid with the conv frame encoder, on a schedule of 40 epochs.
extends: esc50
probe: true
grid:
  loss.link: 0, 1
  augment.shift: none, circular
train:
  epochs: 40
