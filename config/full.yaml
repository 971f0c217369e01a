# `make full`: every task with every method.
seeds: [0, 1, 2]
proofs: {backend: auto}
tasks:
  cacc: {seeds: [0, 1, 2, 3, 4]}
  goal1: {methods: [sac, sac-lagrangian, jsl, ljsl]}
  goal10: {}
  pointmess: {}
  weak-brake: {}
  traffic: {animate: true}
  crowd: {animate: true}
  slope: {animate: true}
  dock: {methods: [sac, sac-lagrangian, jsl, ljsl, crabs]}
  # No setting was chosen on these seeds.
  upright: &unseen {animate: true, seeds: [25, 26, 27], more_seeds: {crabs: [28, 29]}}
  tilt: *unseen
  move: &later {animate: true, seeds: [30, 31, 32], more_seeds: {crabs: [33, 34]}}
  swing: *unseen
  hover: {<<: *unseen, methods: [sac, sac-lagrangian, crabs]}
  zoom: {<<: *later, methods: [sac, sac-lagrangian, crabs]}
  point: {animate: true}
  quadrotor: {animate: true}
