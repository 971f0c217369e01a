# Fly into a corner with noisy sensors, starting from a controller that only hovers.
title: Quadrotor
env: proofshield/Quadrotor-v0
method_args: {sac-lagrangian: {multiplier: 10, rate: 0.3}}

safety:
  names: [x (m), vx (m/s), height (m), vz (m/s), pitch (rad), pitch rate (rad/s)]
  start: [0, 0, 1, 0, 0, 0]
  low: [-1, null, 0, null, -1, null]
  high: [1, null, 2, null, 1, null]
  controller: proofshield.envs.quadrotor:hover
