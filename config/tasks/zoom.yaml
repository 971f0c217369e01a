# Bounce a one-legged robot without tipping it.
title: Zoom
env: proofshield/Zoom-v0

safety:
  names: [height (m), pitch (rad), thigh (rad), knee (rad), ankle (rad), forward velocity (m/s),
    vertical velocity (m/s), pitch velocity (rad/s), thigh velocity (rad/s), knee velocity (rad/s),
    ankle velocity (rad/s)]
  start: [1.207503, -0.005661, -0.000041, -0.000182, -0.000425, 0, 0, 0, 0, 0, 0]
  low: [0.7, -0.2, null, null, null, null, null, null, null, null, null]
  high: [null, 0.2, null, null, null, null, null, null, null, null, null]
  hold: 4

# Contact makes the model err far more than on the other tasks. Under the defaults its doubt stops all growth.
crabs:
  epochs: 20
  initial_steps: 3000
  model: {degree: 1, knots: 0, width: 64, updates: 800, ridge: 1.0e-5, spread: 1}
  certificate:
    inset: 0.15  # The barrier does not see the steps within a hold.
    updates: 450
    detail: 4
    strictness: 25
    focus: 3
    max_growth: 2
    off_data: 3
    coverage: 0.8
    max_margin: 0.005
    training_margin: 0.05
    audit_states: 10000
    repairs: 10
  actor: {updates: 750, discount: 0.95}
