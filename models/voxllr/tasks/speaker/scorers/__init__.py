"""The speaker systems. Each gives a raw score for an enrolment and a test recording."""
