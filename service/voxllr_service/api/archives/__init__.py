"""The audio files in a zip or tar archive. No entry's name is ever used as a path."""

from voxllr_service.api.archives.unpacking import expand

__all__ = ["expand"]
