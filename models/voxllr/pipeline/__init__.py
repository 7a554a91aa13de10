"""Runs the stages on each window of speech, and hands their values to a task."""
