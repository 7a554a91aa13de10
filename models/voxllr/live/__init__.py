"""Live audio: the tasks of files, fed as the speech arrives."""

from voxllr.live.stream import Stream, Update

__all__ = ["Stream", "Update"]
