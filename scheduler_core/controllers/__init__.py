"""What Kubernetes's controllers do to objects, for simulations to apply."""
