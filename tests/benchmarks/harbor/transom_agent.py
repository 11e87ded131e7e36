"""Transom as an agent of Harbor 0.26. README.md, beside this file, has the command."""

import json
import shlex
import shutil
import tempfile
from pathlib import Path

from harbor.agents.agent_auth_resolution import (
    ModelConnectionSpec,
    require_api_key_for_default_endpoint,
)
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import InstalledAgentOptions
from harbor.models.model_api_format import ModelApiFormat

CHECKOUT = Path(__file__).resolve().parents[3]
SOURCES = ("agent", "app", "skills", "themes", "widgets", "workspace")
INSTALLED = "/installed-agent"
TRANSOM = f"{INSTALLED}/venv/bin/transom"
HOME = "/tmp/transom-home"
# Those that Harbor and Transom call by one name, and reach at one address.
PROVIDERS = ("anthropic", "deepseek", "gemini", "minimax", "openai", "openrouter")
PROTOCOLS = {
    ModelApiFormat.OPENAI_CHAT_COMPLETIONS: "chat",
    ModelApiFormat.OPENAI_RESPONSES: "responses",
    ModelApiFormat.ANTHROPIC_MESSAGES: "messages",
}
# The container is the sandbox, nobody is there to approve, and Harbor limits the time.
SETTINGS = {"permission": "full", "limits": {"steps": 10_000}}

# Everything goes below one folder, so the task's own Python and PATH stay as they are.
INSTALL = f"""set -eu
export PATH="{INSTALLED}/bin:$PATH" UV_PYTHON_INSTALL_DIR={INSTALLED}/python UV_NO_CACHE=1
command -v uv >/dev/null ||
    curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL={INSTALLED}/bin sh
uv venv --quiet --no-project --python 3.12 {INSTALLED}/venv
uv pip install --quiet --compile-bytecode --python {INSTALLED}/venv {INSTALLED}/source
chmod -R a+rX {INSTALLED}
"""


class Transom(BaseInstalledAgent):
    """Installs this checkout in the task's container, and runs one turn there."""

    capabilities = AgentCapabilities(
        atif=True, base_url=True, native_config=True, reasoning_effort=True
    )
    options_model = InstalledAgentOptions
    MODEL_CONNECTION = ModelConnectionSpec(supported_api_formats=list(PROTOCOLS))

    @staticmethod
    def name():
        return "transom"

    @classmethod
    def check_model_credentials(cls, connection, *, kwargs, env, explicit_env=None):
        require_api_key_for_default_endpoint(connection, cls.name())

    def get_version_command(self):
        return f"{TRANSOM} --version"

    def parse_version(self, stdout):
        return stdout.split()[-1]

    async def install(self, environment):
        has_uv = (await environment.exec("command -v uv", user="root")).return_code == 0
        needed = ("git", "bash") if has_uv else ("git", "bash", "curl", "ca_certificates")
        await self.ensure_system_dependencies(environment, needed)
        with tempfile.TemporaryDirectory() as folder:
            for name in SOURCES:
                unwanted = shutil.ignore_patterns("__pycache__")
                shutil.copytree(CHECKOUT / name, Path(folder, name), ignore=unwanted)
            for name in ("pyproject.toml", "README.md", "LICENSE"):
                shutil.copy(CHECKOUT / name, folder)
            await self.exec_as_root(environment, f"mkdir -p {INSTALLED}/source")
            await environment.upload_dir(folder, f"{INSTALLED}/source")
        await self.exec_as_root(environment, INSTALL, cwd=INSTALLED)

    def settings(self):
        connection = self.model_connection
        if not connection.model_id:
            raise ValueError("Name the model, as in --model anthropic/MODEL.")
        found = {**SETTINGS, "model": connection.model_id}
        url = connection.user_supplied_base_url
        if connection.provider in PROVIDERS:
            found["provider"] = connection.provider
        elif not (url := url or connection.inference_base_url):
            raise ValueError(f"Give the server of {self.model_name} with --base-url.")
        protocol = PROTOCOLS.get(connection.model_api_format)
        if url:
            # Harbor's URLs for this protocol end before the version, and Transom's after it.
            is_messages = (protocol or connection.provider) in ("messages", "anthropic")
            found["base_url"] = url.rstrip("/").removesuffix("/v1") + "/v1" if is_messages else url
        optional = {"protocol": protocol, "effort": self.options.reasoning_effort}
        return found | {name: value for name, value in optional.items() if value}

    @with_prompt_template
    async def run(self, instruction, environment, context):
        logs, own = shlex.quote(str(self.environment_logs_dir)), self.config_source or {}
        files = {
            "config.yaml": json.dumps(self.settings()),
            "own.yaml": own.read_text() if isinstance(own, Path) else json.dumps(own),
            "prompt.txt": instruction,
            "in_container.py": Path(__file__).with_name("in_container.py").read_text(),
        }
        await self.exec_as_agent(environment, f"rm -rf {HOME} && mkdir -m 700 {HOME}")
        for name, text in files.items():
            await self._upload_config_text(
                environment, content=text, remote_path=f"{HOME}/{name}", filename=name
            )
        env = {"TRANSOM_HOME": HOME}
        if key := self.model_connection.api_key:
            env["TRANSOM_API_KEY"] = key
        # Harbor searches a failed command's output for the cause, so it gets only the ending.
        work = (
            f"ending=$(nohup {INSTALLED}/venv/bin/python -I {HOME}/in_container.py "
            f'</dev/null 2>{logs}/errors.txt &); echo "$ending"; tail -n 3 {logs}/errors.txt; '
            'case "$ending" in done*|paused*) ;; *) exit 1;; esac'
        )
        # After a timeout it is still at work, and would go on while the verifier runs.
        collect = (
            f"[ -e {HOME}/pid ] && kill $(cat {HOME}/pid) && for _ in $(seq 50); do "
            f"[ -e {HOME}/pid ] && sleep 0.1; done; cp -R {HOME}/sessions {logs}/ && "
            f'{TRANSOM} sessions export "$(ls {HOME}/sessions | head -n 1)" --format atif '
            f">{HOME}/trajectory.json && cp {HOME}/trajectory.json {logs}/"
        )
        try:
            await self.exec_as_agent(environment, work, env=env)
        finally:
            done = await environment.exec(collect, env=env, timeout_sec=120)
            if done.return_code:
                self.logger.warning("No trajectory: %s", done.stderr or done.stdout)

    def populate_context_post_run(self, context):
        if not (path := self.logs_dir / "trajectory.json").is_file():
            return
        # Images are named by their place in the container; their copies lie beside this file.
        text = path.read_text().replace(f'"path": "{HOME}/sessions/', '"path": "sessions/')
        path.write_text(text)
        totals = json.loads(text)["final_metrics"]
        context.n_input_tokens = totals["total_prompt_tokens"]
        context.n_cache_tokens = totals["total_cached_tokens"]
        context.n_output_tokens = totals["total_completion_tokens"]
        context.cost_usd = totals.get("total_cost_usd")
