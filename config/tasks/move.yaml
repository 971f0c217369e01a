# Park a cart-pole near the end of its rail.
title: Move
env: proofshield/Move-v0

safety:
  names: [cart position (m), pole angle (rad), cart velocity (m/s), pole velocity (rad/s)]
  start: [0, 0, 0, 0]
  low: [-0.9, -0.2, null, null]
  high: [0.9, 0.2, null, null]

# The reward lies in one sharp corner of the set: at rest, beside the bound.
crabs:
  certificate:
    {updates: 400, learning_rate: 0.001, strictness: 50, focus: 4, inset: 0.002,
     min_margin: 0.001, training_margin: 0.003, guard_margin: 0.005}
  actor: {discount: 0.985}
