"""Run records, and the tables, figures and report made from them."""
