# A wider, deeper model on finer frames with a long schedule, sized for a GPU.
extends: esc50
audio:
  fft: 1024
  hop: 125
  mels: 128
encoder:
  channels: 64, 96, 96, 192, 192, 192, 256, 256, 256
  time_strides: 2, 2, 1, 2, 1, 1, 1, 1, 1
  mel_strides: 2, 2, 1, 2, 1, 1, 2, 1, 2
model:
  width: 256
  clusters: 8
augment:
  pitch: 8
  mix: 0.8
train:
  epochs: 600
  batch_size: 64
