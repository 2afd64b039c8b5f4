"""How a detector fares when its images are damaged. Only `sweep` and `features` load PyTorch."""
