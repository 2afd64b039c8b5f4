"""The parts of each page, in a folder named after it."""
