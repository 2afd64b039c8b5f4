"""The background work of the app, with a module or folder for each page that asks for it.

The app imports these to describe work, so they import PyTorch only inside `run`.
"""
