"""A detector at work elsewhere: over HTTP, behind its guard, or on a Ray cluster."""
