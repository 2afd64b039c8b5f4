"""From files as people have them to named, labelled items and their pixels."""
