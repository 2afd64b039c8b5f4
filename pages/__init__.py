"""One short script per page: read widgets, call the engine, draw."""
