"""What both autoscalers share: instance types, label rules, and the form of their decisions."""
