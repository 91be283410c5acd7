"""What every app may use: settings helpers, errors, roles, paging, downloads and formatting."""
