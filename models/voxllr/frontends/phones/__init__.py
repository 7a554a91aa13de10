"""Tokenisers, which give phone strings and expected n-gram counts."""
