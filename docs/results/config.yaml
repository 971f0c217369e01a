# The runs behind docs/results.md: `full` without its further seeds, and with one run on zoom.
preset: full
seeds: [0, 1, 2]
tasks:
  cacc: {seeds: [0, 1, 2, 3, 4]}
  goal1:
  goal10:
  pointmess:
  weak-brake:
  dock:
  upright:
  tilt:
  move:
  swing:
  hover:
  zoom: {methods: [crabs], seeds: [0]}
