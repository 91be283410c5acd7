"""The feed of decisions, as a page and over a websocket."""
