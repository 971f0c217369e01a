# Hold a pendulum at the widest angle that its motor can.
title: Tilt
env: proofshield/Tilt-v0
method_args: {sac-lagrangian: {multiplier: 10, rate: 0.3}}

safety:
  names: [angle (rad), angular velocity (rad/s)]
  start: [0.3, -0.9]
  low: [-1.5, null]
  high: [1.5, null]

pretraining:
  action_cost: 1.5  # Rest near upright. Holding the start angle takes most of the torque.

crabs:
  exploration_steps: 800
  barrier: false  # So the next three serve crabs-paper alone.
  model: {width: 16, updates: 100}
  certificate: {width: 32, updates: 150, batch: 64, chains: 128, audit_states: 5000}
  actor: {updates: 600, discount: 0.95, shortfall_power: 0.5}
