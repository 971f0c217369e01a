"""Deciding whether a model is proved: a small kernel, untrusted search, and the Z3 and KeYmaera X judges."""
