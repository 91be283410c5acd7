"""What is built on measured use: profiles, right-sizing and colocation."""
