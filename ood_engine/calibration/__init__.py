"""From scores to p-values: which known images are held out, and the threshold they set."""
