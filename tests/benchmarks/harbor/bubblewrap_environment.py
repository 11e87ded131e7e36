"""A Harbor environment for `smoke.py`: this machine read-only, with the task's folders writable."""

import asyncio
import os
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

WRITABLE = ("app", "installed-agent", "logs", "solution", "tests", "tmp")


class Bubblewrap(BaseEnvironment):
    @staticmethod
    def type():
        return "bubblewrap"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        if not shutil.which("bwrap"):
            raise FileNotFoundError("bwrap is not on PATH")

    async def start(self, force_build):
        self._groups = []
        self._root = Path(tempfile.mkdtemp(prefix="harbor-"))
        for name in (*WRITABLE, "logs/agent", "logs/verifier", "logs/artifacts"):
            (self._root / name).mkdir()

    async def stop(self, delete):
        for group in self._groups:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
        shutil.rmtree(self._root)

    def _outside(self, path):
        return self._root / str(path).lstrip("/")

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._outside(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._outside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._outside(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._outside(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        words = ["bwrap", "--dev", "/dev", "--chdir", cwd or "/app"]
        for name in set(os.listdir("/")) - {"dev", *WRITABLE}:
            words += ["--ro-bind-try", f"/{name}", f"/{name}"]
        for name in WRITABLE:
            words += ["--bind", self._root / name, f"/{name}"]
        # As with `docker exec`, a cancelled call leaves its command running.
        process = await asyncio.create_subprocess_exec(
            *(*words, "bash", "-c", command),
            env={name: value for name, value in os.environ.items() if "_API_KEY" not in name}
            | (self._merge_env(env) or {}),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        self._groups.append(process.pid)
        out, err = await asyncio.wait_for(process.communicate(), timeout_sec)
        return ExecResult(stdout=out.decode(), stderr=err.decode(), return_code=process.returncode)
