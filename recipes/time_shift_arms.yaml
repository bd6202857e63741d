# Further arms of the time-shift question, on ESC-10 with frames as nodes.
extends: esc50_frames
data:
  kind: esc10
probe: true
reference: Link weight 1
arms:
  No link loss: {loss.link: 0}
  Link weight 0.1: {loss.link: 0.1}
  Link weight 1:
  Link weight 10: {loss.link: 10}
  Link weight 100: {loss.link: 100}
  Frobenius: {loss.link_form: frobenius}
  Chain: {edges.temporal: chain}
  Zero fill: {augment.shift: zeros}
  Stale edges: {augment.stale_edges: true}
  Position features: {model.assign_x: position}
  Random assignments: {model.pool: random}
  EigenPooling: {model.pool: eigenpool, model.pool_size: 10}
