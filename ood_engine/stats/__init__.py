"""Statistics of scores and features, with their uncertainty."""
