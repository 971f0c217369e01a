# Hold a pendulum at the widest angle that its motor can.
title: Tilt
env: proofshield/Tilt-v0
method_args: {sac-lagrangian: {multiplier: 10, rate: 0.3}}

safety:
  names: [angle (rad), angular velocity (rad/s)]
  start: [0.3, -0.9]
  low: [-1.5, null]
  high: [1.5, null]

crabs: {exploration_steps: 800}
