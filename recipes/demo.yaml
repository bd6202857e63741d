# Five synthesised sounds, to see the program run. Its accuracy says nothing about real audio.
data:
  kind: demo
  splits: 2
audio:
  window: 2
encoder:
  channels: 16, 32, 32
  time_strides: 4, 2, 1
  mel_strides: 2, 2, 2
model:
  width: 32
  clusters: 4
augment:
  pitch: 2
  crop: 0.2
  hiss: 0.3
  hiss_only: 0.1
train:
  epochs: 25
  batch_size: 16
