"""Learning a score from many unlabelled rows and a few anomalies: Overlap loss and its rivals."""
