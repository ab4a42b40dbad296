"""Runs apr on a pseudo-terminal of its own, as a person would."""

import fcntl
import os
import pty
import select
import struct
import termios
import time

PATIENCE = 60  # seconds; only a test that is failing waits this long


class Terminal:
    """A context manager. Standard input, output and error are all the terminal, unless `options` say otherwise."""

    def __init__(self, apr, *args, env=None, **options):
        self.keyboard, self.device = pty.openpty()
        fcntl.ioctl(self.device, termios.TIOCSWINSZ, struct.pack("4H", 40, 200, 0, 0))
        streams = {"stdin": self.device, "stdout": self.device, "stderr": self.device} | options
        self.process = apr.start(
            *args,
            env={"TERM": "xterm", "LC_ALL": "C", "NO_COLOR": ""} | (env or {}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **streams,
        )
        self.unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        os.close(self.keyboard)
        os.close(self.device)

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def expect(self, text):
        """Waits for `text` to be shown, and returns what was shown since the last call, up to and with it."""
        deadline = time.monotonic() + PATIENCE
        while text.encode() not in self.unread:
            waiting = self.process.poll() is None and time.monotonic() < deadline
            if select.select([self.keyboard], [], [], 0.1)[0] and time.monotonic() < deadline:
                self.unread += os.read(self.keyboard, 65536)
            else:
                assert waiting, f"{text!r} never came after {self.unread[-500:]!r}"
        before, found, self.unread = self.unread.partition(text.encode())
        return (before + found).decode()

    def wait(self):
        """Returns the exit code, once apr has ended and left the terminal usable."""
        code = self.process.wait(PATIENCE)
        usable = termios.ICANON | termios.ECHO
        assert termios.tcgetattr(self.device)[3] & usable == usable
        return code
