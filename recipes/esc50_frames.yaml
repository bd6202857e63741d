# The literal method: pairs of log-mel frames are the nodes, and only the graph layers relate them.
data:
  kind: esc50
audio:
  fft: 1024
  hop: 500
  range_db: 70
encoder:
  kind: identity
  stack: 2
edges:
  weighted: false
model:
  width: 64
  clusters: 8
loss:
  link: 1
train:
  epochs: 20
