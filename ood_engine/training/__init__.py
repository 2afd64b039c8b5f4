"""Recipes that make a better model, and the one loop that runs them."""
