"""CRABS for deterministic systems with contact: returns to a home, under networks that predict their own error."""
