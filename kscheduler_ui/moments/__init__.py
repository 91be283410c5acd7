"""Opening a cluster's past moments, and comparing two of them."""
