"""Find the passages that recordings share, such as an announcement, so that speaker trials can set them aside."""
