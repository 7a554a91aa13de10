"""Send raw audio from standard input to /v1/stream, and print each message as a line of JSON.

Usage: python stream_client.py URL. Put the API key in VOXLLR_KEY. See docs/live.md.
"""

import json
import os
import signal
import sys
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect

LOOPBACK_HOSTS = "localhost", "127.0.0.1", "::1"


def send_audio(stream: ClientConnection) -> None:
    with suppress(ConnectionClosed):
        while content := os.read(sys.stdin.fileno(), 8000):
            stream.send(content)
        stream.send(json.dumps({"type": "end"}))


def main(url: str) -> int:
    headers = {"Authorization": f"Bearer {key}"} if (key := os.environ.get("VOXLLR_KEY")) else {}
    is_local = urlsplit(url).hostname in LOOPBACK_HOSTS
    last = None
    # A ping would wait behind the audio that the server has not read yet.
    with (
        connect(url, additional_headers=headers, ping_interval=None, proxy=None if is_local else True) as stream,
        suppress(ConnectionClosed),
    ):
        if not sys.stdin.isatty():
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C stops the pipe's source, which ends the stream
        threading.Thread(target=send_audio, args=[stream], daemon=True).start()
        for message in stream:
            print(message, flush=True)
            last = json.loads(message)["type"]
    return 0 if last == "final" else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
