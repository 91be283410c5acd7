"""The page of node pools, and of what their autoscalers do."""
