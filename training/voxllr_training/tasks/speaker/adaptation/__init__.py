"""Moving a finished bundle's speaker task toward a user's own data."""
