"""The case report, and what every HTML report shares."""
