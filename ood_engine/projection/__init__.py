"""Maps of images in two dimensions. They are for looking: nothing is ever scored on one."""
