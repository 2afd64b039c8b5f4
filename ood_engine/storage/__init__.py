"""What is written to disk: detector files, the feature cache, tables and atomic writes."""
