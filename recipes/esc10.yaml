# The 400 clips and 10 classes of ESC-10.
extends: esc50
data:
  kind: esc10
