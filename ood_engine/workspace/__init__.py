"""Studies and jobs on disk. The app's share of it imports no PyTorch, so pages draw at once."""
