"""tools/install.py: pip's settings reach uv, and CUDA stays out."""

import runpy
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

INSTALL = runpy.run_path(str(ROOT / "tools" / "install.py"))

# Stands in for uv. Its plan holds CUDA unless a CPU build lies on disk or its index is up.
UV = """
import os, sys
build = os.environ["BUILD"]
if "--torch-backend" in sys.argv:
    sys.exit(build != "index")
print(" + torch==2" if build == "disk" else " + nvidia-cublas==13", file=sys.stderr)
"""


def test_pips_own_listing_of_its_settings_reaches_uv(tmp_path):
    config = tmp_path / "pip.conf"
    config.write_text(
        "[global]\nindex-url = file:///general\ncert = company.pem\ntimeout = 60.0\n"
        "[install]\nindex-url = file:///mirror\nextra-index-url =\n  file:///a\n  file:///b\n",
        encoding="utf-8",
    )
    own = {"PIP_CONFIG_FILE": str(config), "PIP_FIND_LINKS": f"{tmp_path} {tmp_path / 'gone'} file:///c"}
    listing = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], env=own, text=True)
    passed = INSTALL["uv_environment"](INSTALL["pip_settings"](listing), {"UV_HTTP_TIMEOUT": "5"})
    assert (
        passed["UV_INDEX_URL"] == "file:///mirror" and passed["UV_EXTRA_INDEX_URL"] == "file:///a file:///b"
    )
    assert passed["UV_FIND_LINKS"] == f"{tmp_path},file:///c"
    assert (passed["SSL_CERT_FILE"], passed["UV_HTTP_TIMEOUT"]) == ("company.pem", "5")


@pytest.mark.parametrize(
    ("build", "option"), [("disk", []), ("index", ["--torch-backend"]), ("none", ["--override"])]
)
def test_a_cpu_build_of_pytorch_is_taken_or_none(tmp_path, monkeypatch, build, option):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".venv").mkdir()
    assert INSTALL["_without_cuda"]([sys.executable, "-c", UV], {"BUILD": build})[:1] == option


@pytest.mark.download
@pytest.mark.exhaustive
@pytest.mark.parametrize("python", ["3.11.0", "3.12", "3.13"])
def test_the_pins_resolve(python):
    fetched = ROOT / ".venv" / "uv" / "bin" / "uv"
    if not (uv := str(fetched) if fetched.exists() else shutil.which("uv")):
        pytest.skip("uv is not installed")
    command = [uv, "pip", "compile", "pyproject.toml", "--extra=dev", "-c", "constraints.txt", "--quiet"]
    done = subprocess.run([*command, "--python-version", python], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
