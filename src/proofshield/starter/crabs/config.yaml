seeds: [0]
tasks:
  trolley:
    env: trolley:Trolley-v0  # imports trolley.py, which registers Trolley-v0
    methods: [crabs]
    safety:
      names: [position (m), speed (m/s)]
      start: [0, 0]
      low: [-2, null]  # null is no bound
      high: [2, null]
      controller: trolley:hold  # the function hold in trolley.py
