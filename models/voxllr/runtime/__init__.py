"""What concerns the process and not the audio: its settings, threads, memory and files."""
