"""Who may call the service, and what happens around every request."""
