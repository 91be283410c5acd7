"""The scheduling framework: extension points, profiles, the cycle and the queue."""
