"""Why images were flagged: their look-alikes, their odd regions and their picture quality."""
