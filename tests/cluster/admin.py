"""Talks to Admin.java, which runs Hadoop's command-line tools without a JVM start for each call."""

import subprocess
import threading


class Admin:
    """The helper JVM. It ends by itself when its standard input closes."""

    def __init__(self, command, log, env):
        self._log = log
        self._lock = threading.Lock()
        with log.open("ab") as errors:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=env, text=True
            )

    def call(self, user, tool, *arguments):
        """Run a tool as a user and return what it printed."""
        request = " ".join(str(word).encode().hex() for word in (user, tool, *arguments))
        with self._lock:
            print(request, file=self._process.stdin, flush=True)
            reply = self._process.stdout.readline()
        if not reply:
            raise RuntimeError(f"the helper JVM ended:\n{self._log.read_text()[-3000:]}")
        status, _, printed = reply.partition(" ")
        output = bytes.fromhex(printed).decode(errors="replace")
        if status != "0":
            raise RuntimeError(f"{tool} {arguments} ended with status {status}:\n{output}")
        return output

    def close(self):
        self._process.kill()
        self._process.communicate()
