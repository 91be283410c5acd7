"""Authentication: passwords, one-time links, OpenID Connect and API tokens."""
