"""What all pages share: navigation, template tags, error pages, probes and security headers."""
