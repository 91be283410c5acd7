"""Starting and supervising processes: `kscheduler serve`, and the roles of a deployment."""
