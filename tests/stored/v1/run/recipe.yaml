seed: 0
data: {kind: tu, root: tu, splits: 10, group: '(?i)(.+?)[-_ .](?:part|piece|seg|segment|chunk|slice)[-_
    ]?\d+', background: background}
audio: {sample_rate: 16000, window: 5.0, fill: zeros, fft: 512, hop: 200, mels: 64,
  low_hz: 30.0, high_hz: null, range_db: 80.0}
encoder:
  kind: conv
  stack: 1
  channels: [32, 48, 48, 64, 64, 128]
  time_strides: [4, 2, 1, 1, 1, 1]
  mel_strides: [2, 2, 1, 2, 1, 2]
  circular: false
  name: MIT/ast-finetuned-audioset-10-10-0.4593
  frozen: true
edges: {temporal: ring, radius: 1, neighbours: 4, weighted: true}
model:
  pool: diffpool
  levels: 1
  width: 4
  layers: 2
  pooled_layers: 1
  aggregation: sage
  add_self: false
  unit_length: false
  bias: true
  dropout: 0.0
  norm: batch
  residual: true
  concat: false
  readout: [max, mean]
  weigh_readout: false
  all_levels: true
  head: []
  head_dropout: 0.3
  assign_ratio: 0.1
  clusters: null
  assign_layers: 1
  assign_width: 4
  assign_x: features
  by_mass: true
  partition: spectral
  pool_size: [10]
  modes: 1
  laplacian: combinatorial
  final_pool: false
  steps: 3
  keep: 30
loss: {link: 0.1, link_form: cross_entropy, adj_hop: 1, entropy: 0.0, smoothing: 0.0}
augment: {shift: circular, max_shift: 0.5, stale_edges: false, speed: 0.0, pitch: 0.0,
  gain_db: 0.0, low_pass: 0.0, crop: 0.0, mix: 0.0, hiss: 0.0, hiss_only: 0.0, time_mask: 0.0,
  mel_mask: 0.0}
train: {epochs: 2, batch_size: 32, optimizer: muon, lr: 0.004, encoder_lr: 1.0, weight_decay: 0.05,
  balance: false, settle_norms: false, init: scratch, precision: auto, compile: false}
