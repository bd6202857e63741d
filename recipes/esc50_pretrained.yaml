# Nodes from a frozen Hugging Face encoder. Needs the `pretrained` extra.
# To fine-tune it instead, add encoder.frozen=false.
data:
  kind: esc50
encoder:
  kind: pretrained
  name: MIT/ast-finetuned-audioset-10-10-0.4593
model:
  clusters: 4
  weigh_readout: true
  head_dropout: 0.3
loss:
  smoothing: 0.1
augment:
  mix: 0.5
  time_mask: 0.2
train:
  epochs: 30
  encoder_lr: 0.005
