"""Tells the model where it is, and reminds it of the checks."""
