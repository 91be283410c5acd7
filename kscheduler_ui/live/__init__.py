"""The pages for connecting clusters, for live mode and for the scheduling queue."""
