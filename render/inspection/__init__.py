"""`augment inspect`: what was read, and what looks wrong."""
