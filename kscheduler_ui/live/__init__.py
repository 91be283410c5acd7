"""Following running clusters: the engine process, the live switch and the queue."""
