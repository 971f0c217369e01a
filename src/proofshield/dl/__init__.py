"""Differential dynamic logic as KeYmaera X writes it: syntax tree, parser and printer."""
