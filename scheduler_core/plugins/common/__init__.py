"""Code that several plugins share. No plugin imports another."""
