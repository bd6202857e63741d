# The time-shift grid where order matters: a DiffPool detector on scenes. It starts as `detection_methods` does.
extends: detection_methods
model: {layers: 1, learned_layers: 2, pool: diffpool}
arms: {}
grid:
  loss.link: 0, 1
  augment.shift: none, circular
