"""Small parts that every layer uses: wording, progress, options, registries and the device."""
