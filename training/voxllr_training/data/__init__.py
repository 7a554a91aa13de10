"""The stage values of many recordings, computed in shards and cached."""
