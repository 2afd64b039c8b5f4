"""Checks an installation: its versions, its device, and whether that device computes correctly."""
