"""A Kubernetes API client: kubeconfig and auth, informers, leader election, RBAC and writes."""
