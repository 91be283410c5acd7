"""Uploading, listing, downloading and deleting snapshots."""
