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
  upright: {animate: true}
  tilt: {animate: true, more_seeds: {crabs: [3, 4, 5, 6, 7, 8, 9, 10, 11, 12]}}
  move: {animate: true}
  swing: {animate: true, more_seeds: {crabs: [3, 4, 5, 6, 7, 8, 9, 10, 11, 12]}}
  hover: {animate: true, methods: [sac, sac-lagrangian, crabs]}
  zoom: {animate: true, methods: [sac, sac-lagrangian, crabs]}
  point: {animate: true}
  quadrotor: {animate: true}
