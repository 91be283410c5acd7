"""The site around the apps: routes, navigation, template tags, middleware and error pages."""
