"""The overview, and the lists of pods and nodes."""
