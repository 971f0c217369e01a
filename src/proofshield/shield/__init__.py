"""From a proved model to a shield: its monitors, their machine code, and the Gymnasium wrappers."""
