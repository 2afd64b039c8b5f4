"""What a user has set up and decided. None of it can be recomputed, so none is cleaned up."""
