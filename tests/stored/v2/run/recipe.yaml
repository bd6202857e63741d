seed: 0
data:
  kind: folder
  root: data
  columns: []
  label: null
  partial: null
  splits: 2
  group: (?i)(.+?)[-_ .](?:part|piece|seg|segment|chunk|slice)[-_ ]?\d+
  background: background
audio: {sample_rate: 16000, window: 0.5, fill: zeros, fft: 256, hop: 200, mels: 16,
  low_hz: 30.0, high_hz: null, range_db: 80.0}
encoder:
  kind: conv
  stack: 1
  channels: [4, 4, 4]
  time_strides: [4, 2, 1]
  mel_strides: [2, 2, 2]
  circular: false
  name: MIT/ast-finetuned-audioset-10-10-0.4593
  frozen: true
edges: {temporal: ring, radius: 1, neighbours: 4, weighted: true}
model:
  pool: diffpool
  levels: 1
  width: 8
  layers: 2
  pooled_layers: 1
  aggregation: sage
  add_self: false
  unit_length: false
  bias: true
  dropout: 0.0
  norm: layer
  residual: true
  concat: false
  readout: [max, mean]
  weigh_readout: false
  all_levels: true
  head: []
  head_dropout: 0.1
  assign_ratio: 0.25
  clusters: 4
  assign_layers: 1
  assign_width: 4
  assign_x: features
  by_mass: true
  partition: spectral
  pool_size: [4]
  modes: 1
  laplacian: combinatorial
  final_pool: false
  steps: 3
  keep: 30
  learned_layers: 1
  sequence: attention
  sequence_layers: 0
  detect: true
  moment_width: 16
  window_context: true
loss: {link: 0.0, link_form: cross_entropy, adj_hop: 1, entropy: 0.0, smoothing: 0.0,
  moments: 1.0}
augment: {shift: circular, max_shift: 0.5, stale_edges: false, speed: 0.0, pitch: 2.0,
  gain_db: 0.0, low_pass: 0.0, crop: 0.2, mix: 0.0, hiss: 0.3, hiss_only: 0.1, time_mask: 0.0,
  mel_mask: 0.0}
scenes:
  sounds: [1.0, 0.6, 0.25]
  crop: 0.6
  spread_db: 20.0
  empty: 0.08
  background: 0.6
  recorded: 0.7
  background_db: [3.0, 35.0]
  rooms: 0.5
  microphones: 0.25
  count: null
thresholds: {clips: 0.5, events: null}
train: {epochs: 2, min_steps: 1, batch_size: 16, optimizer: muon, lr: 0.004, encoder_lr: 1.0,
  weight_decay: 0.05, balance: false, settle_norms: false, refit_readout: false, init: scratch,
  inherit: all, keep_classes: false, precision: auto, compile: false}
sources: {}
