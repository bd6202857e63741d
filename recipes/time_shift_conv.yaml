# The core time-shift grid with the conv frame encoder, on a short schedule.
extends: esc50
probe: true
grid:
  loss.link: 0, 1
  augment.shift: none, circular
train:
  epochs: 10
