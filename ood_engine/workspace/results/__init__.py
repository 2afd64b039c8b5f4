"""The results of tasks, put together as pages show them."""
