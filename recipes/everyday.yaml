# The shipped model: a detector for ESC-50's sounds, speech and music, which gives other sounds no label.
# data.root is a folder that holds the sources; checkpoints/README.md says how to get each.
sources:
  esc50: {root: esc50-16k, kind: esc50}
  speech: {weight: 0.7}
  music: {weight: 0.6}
  urbansound:
    rename: dog_bark:dog, engine_idling:engine, street_music:music
    negatives: drilling, gun_shot, jackhammer
    skip: children_playing, air_conditioner  # one holds speech, and the other cannot be told from an engine
    weight: 0.4
  kitchen20:
    role: negatives
    # Every second class by name is the test of unknown sounds; the last two overlap ESC-50's classes.
    skip: blender, book, clean-dishes, cutlery, drawer, fridge, juicer, peel, stove-burner, sweep, eat, water-flowing
  rooms: {role: rooms}
audio:
  range_db: 70
edges:
  temporal: chain
model:
  detect: true
  width: 160
  layers: 1
  learned_layers: 2
  clusters: 4
  weigh_readout: true
  head_dropout: 0.3
loss:
  smoothing: 0.1
augment:
  speed: 0.25
  pitch: 3
  gain_db: 6
  low_pass: 0.12
  mel_mask: 0.15
thresholds:
  clips: 0.3
  events: 0.65
train:
  epochs: 100
  settle_norms: true
  refit_readout: true
