"""Seeded damage to batches of images: noise, blur, weather and digital faults."""
