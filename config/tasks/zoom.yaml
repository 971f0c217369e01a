# Bounce a one-legged robot without tipping it.
title: Zoom
env: proofshield/Zoom-v0
method_args: {sac-lagrangian: {multiplier: 10, rate: 3}}

safety:
  names: [height (m), pitch (rad), thigh (rad), knee (rad), ankle (rad), forward velocity (m/s),
    vertical velocity (m/s), pitch velocity (rad/s), thigh velocity (rad/s), knee velocity (rad/s),
    ankle velocity (rad/s)]
  start: [1.207503, -0.005661, -0.000041, -0.000182, -0.000425, 0, 0, 0, 0, 0, 0]
  low: [0.7, -0.2, null, null, null, null, null, null, null, null, null]
  high: [null, 0.2, null, null, null, null, null, null, null, null, null]
  hold: 4

crabs: {epochs: 26, exploration_steps: 3200, copies: 16}
