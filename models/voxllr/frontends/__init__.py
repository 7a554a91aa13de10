"""The stages that turn a window of speech into frames, statistics, vectors and tokens."""
