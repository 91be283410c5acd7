"""The Kubernetes scheduling framework, exact to kube-scheduler."""
