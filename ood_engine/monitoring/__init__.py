"""Incoming images over time: their batches, what changed in them, and the hand-off for labels."""
