# Does DiffPool's link-prediction loss survive time shifts? The core grid, with frames as nodes.
extends: esc50_frames
seeds: 0, 1
probe: true
grid:
  loss.link: 0, 1
  augment.shift: none, circular
