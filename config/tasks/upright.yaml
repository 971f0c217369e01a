# Bring a pendulum upright.
env: proofshield/Upright-v0

safety:
  names: [angle (rad), angular velocity (rad/s)]
  start: [0.3, -0.9]
  low: [-1.5, null]
  high: [1.5, null]

crabs:
  exploration_steps: 800
  model: {width: 32, updates: 250}
  certificate: {updates: 200, audit_states: 10000}
  actor: {updates: 750}
