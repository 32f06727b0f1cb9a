"""Install this checkout into .venv at the pinned versions: `install.py` or `install.py dev`.

uv does the work, in a fraction of pip's time. It reads none of pip's settings, so they are passed on.
Only the standard library is used here.
"""

import ast
import os
import re
import shutil
import ssl
import subprocess
import sys
import venv
from pathlib import Path

VENV = Path(".venv")
PYTHON = VENV / "bin" / "python"
PINS = "constraints.txt"
OLDEST_UV = (0, 8)
NEED_TORCH = ("torch", "sentence-transformers", "accelerate")

_UV_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
    "timeout": "UV_HTTP_TIMEOUT",
    "default-timeout": "UV_HTTP_TIMEOUT",
}


def main(extras: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(
            f"Python 3.11 or later is needed, and {sys.executable} is older. Use: make PYTHON=python3.11"
        )
    if not PYTHON.exists():
        venv.create(VENV, symlinks=True)
    pip = _pip()
    settings = pip_settings(_output([*pip, "config", "list"]) or "")
    environment = uv_environment(settings, dict(os.environ))
    install = [_uv(pip), "pip", "install", "--python", str(PYTHON), "--constraint", PINS, "pip"]
    install += ["--editable", f".[{','.join(extras)}]" if extras else "."]
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        install.append("--no-index")
    if "dev" in extras:
        install += [*_without_cuda(install, environment), "--compile-bytecode"]
    return subprocess.run([*install, "--quiet"], env=environment).returncode


def pip_settings(listing: str) -> dict[str, str]:
    """What `pip install` would use, from the output of `pip config list`."""
    settings = {}
    for section in ("global", "install", ":env:"):
        for name, value in re.findall(rf"^{section}\.([\w-]+)=(.*)$", listing, re.MULTILINE):
            settings[name] = ast.literal_eval(value)
    return settings


def uv_environment(settings: dict[str, str], environment: dict[str, str]) -> dict[str, str]:
    """The environment with pip's settings in uv's terms. Those made for uv itself stay."""
    passed = {
        uv: " ".join(settings.get(name, "").split()) for name, uv in _UV_VARIABLES.items() if name in settings
    }
    if timeout := passed.get("UV_HTTP_TIMEOUT"):
        passed["UV_HTTP_TIMEOUT"] = str(round(float(timeout)))
    links = [os.path.expanduser(link) for link in settings.get("find-links", "").split()]  # noqa: PTH111
    # pip passes over a missing folder, and uv stops at it.
    passed["UV_FIND_LINKS"] = ",".join(link for link in links if "://" in link or Path(link).exists())
    if "extra-index-url" in settings:
        passed["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # As pip does: a pin may be on any of them.
    if ssl.get_default_verify_paths().cafile:
        passed["UV_SYSTEM_CERTS"] = "true"
    environment = {name: value for name, value in passed.items() if value} | environment
    if bundle := settings.get("cert") or environment.get("REQUESTS_CA_BUNDLE"):
        environment["SSL_CERT_DIR" if Path(bundle).is_dir() else "SSL_CERT_FILE"] = bundle
    return environment


def _without_cuda(install: list[str], environment: dict[str, str]) -> list[str]:
    """Options that keep several GB of CUDA out: on Linux, PyPI's PyTorch needs them."""
    if environment.get("TORCH") != "none":
        for options in ([], ["--torch-backend", "cpu"]):
            plan = subprocess.run(
                [*install, *options, "--dry-run"], env=environment, capture_output=True, text=True
            )
            if plan.returncode and not options:
                return []  # The fault is not PyTorch's, and the install will report it.
            if not plan.returncode and not re.search(r"\+ (nvidia|cuda)-", plan.stdout + plan.stderr):
                return options
        print("No CPU build of PyTorch could be reached.", file=sys.stderr)
    print("Installing without PyTorch: the tests of the neural monitors will be skipped.", file=sys.stderr)
    left_out = VENV / "without-torch.txt"
    left_out.write_text("".join(f"{name}; sys_platform == 'none'\n" for name in NEED_TORCH), encoding="utf-8")
    return ["--override", str(left_out)]


def _pip() -> list[str]:
    """Any pip will do, since it only lists its settings and fetches uv."""
    for python in (sys.executable, str(PYTHON)):
        if _output([python, "-c", "import pip"]) is not None:
            return [python, "-m", "pip"]
    if _output([str(PYTHON), "-m", "ensurepip"]) is None and not shutil.which("uv"):
        sys.exit("Neither pip nor uv was found. On Debian and Ubuntu: apt install python3-venv")
    return [str(PYTHON), "-m", "pip"]


def _uv(pip: list[str]) -> str:
    fetched = VENV / "uv"
    for uv in ("uv", str(fetched / "bin" / "uv")):
        version = re.search(r"(\d+)\.(\d+)", _output([uv, "--version"]) or "")
        if version and tuple(map(int, version.groups())) >= OLDEST_UV:
            return uv
    fetch = ["install", "--quiet", "--upgrade", "--constraint", PINS, "--target", str(fetched), "uv"]
    environment = os.environ | {
        "PIP_ROOT_USER_ACTION": "ignore",
        "PIP_REQUIRE_VIRTUALENV": "0",
        "PIP_USER": "0",
    }
    if subprocess.run([*pip, *fetch], env=environment).returncode:
        sys.exit("uv could not be fetched.")
    return uv


def _output(command: list[str]) -> str | None:
    """What the command prints; `None` if it is missing or fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
