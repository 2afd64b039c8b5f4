"""One HTML file on a detector, which opens offline and prints well."""
