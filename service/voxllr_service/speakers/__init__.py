"""Enrolling speakers and searching among them, with the current bundle."""
