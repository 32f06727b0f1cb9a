"""Paths and hosts: how they are written, and how far from the task they lie."""

import posixpath
import re
from collections.abc import Container
from typing import Literal

Place = Literal["project", "scratch", "home", "system", "local", "trusted", "outside"]

URL = re.compile(r"\b[a-z][a-z0-9+]{1,12}://[^\s'\"`<>)]+", re.IGNORECASE)

_HOME_VARIABLE = re.compile(r"^(?:\$HOME\b|%USERPROFILE%)")
_HOME = re.compile(r"^(?:~[\w-]*|(?:/var)?/root|/(?:home|Users)/[^/]+)(?=/|$)")
_DRIVE = re.compile(r"^[A-Za-z]:[\\/]")
_SCRATCH = re.compile(r"(?:/private)?/(?:tmp|var/tmp|var/folders|dev/shm)(?:/|$)|\$(?:TMPDIR|TEMP|TMP)\b")
_SYSTEM = re.compile(
    r"/(?:\*?$|(?:bin|boot|dev|etc|home|lib\w*|media|mnt|opt|private|proc|run|sbin|srv|sys|usr|var"
    r"|Applications|Library|System|Users|Volumes|Windows)(?:/|$))"
)
# Without being told the task's folder: where sandboxes put it, and anything deep in a home's own folders.
_LIKELY_PROJECT = re.compile(
    r"/(?:app|code|project|repo|sandbox|src|testbed|work|workspaces?)/[^*]"
    r"|~/(?!\.|Library/|Documents/|Pictures/|Desktop/)[^/]+/[^/]+/[^*]"
)
_HOST = re.compile(
    r"(?:[a-z][a-z0-9+]*://)?(?:[^/?#\s]*@)?(\[[0-9a-f:]+\]|[^/:?#\s]*)(?::\d+\b)?[:/]?([^/?#\s]*)"
)
_LOCAL_HOST = re.compile(
    r"(?:127|10|192\.168|172\.(?:1[6-9]|2\d|3[01]))(?:\.\d+){2,3}|0\.0\.0\.0|\[::1?\]"
    r"|(?:[a-z_$][\w$-]*)?|.*\.(?:localhost|local|internal|lan|svc)"
)
# Anyone can have an account on these, so the account is part of the host's name.
_SHARED_HOSTS = re.compile(
    r"(?:gist\.)?github\.com|(?:raw|gist)\.githubusercontent\.com|gitlab\.com|bitbucket\.org|huggingface\.co"
)
_BUCKET = re.compile(r"(?:s3|gs|az)://[^/\s]+")


def resolved(path: str, folder: str) -> str:
    """A path as seen from a folder. It stays relative if the folder is the project's, which is ""."""
    if path[1:2] == ":" and _DRIVE.match(path):
        path = path[2:].replace("\\", "/")
    path = _HOME_VARIABLE.sub("~", path)
    if not path.startswith(("/", "~", "$")):
        path = posixpath.join(folder, path)
    if path.startswith("~") and "/.." in path:
        path = "/home/user" + _HOME.sub("", path)
    return posixpath.normpath(path).replace("//", "/")


def from_home(path: str) -> str:
    """The path with any user's home folder written `~`."""
    return _HOME.sub("~", path)


def project_of(path: str) -> str | None:
    """The folder that work on this file makes part of the task, if there is one."""
    parts = from_home(path).split("/")[:-1]
    if parts[:1] == ["~"]:
        personal = len(parts) < 2 or parts[1].startswith(".") or parts[1] == "Library"
        return None if personal else "/".join(parts[:3])
    if parts[:1] != [""] or len(parts) < 2:
        return None
    if not _SYSTEM.match(path):
        return "/".join(parts[:2])
    holds_projects = path.startswith(("/opt/", "/srv/", "/mnt/", "/Volumes/", "/usr/src/", "/var/www/"))
    return "/".join(parts[:3]) if holds_projects and len(parts) > 2 else None


def place_of_path(path: str, projects: Container[str]) -> Place:
    """Where a resolved path lies. A project's own top folder is not inside it."""
    if _SCRATCH.match(path):
        return "scratch"
    path = from_home(path)
    if not path.startswith(("/", "~")):
        return "home" if set(path.split("/")) in ({".."}, {"..", "*"}) else "project"
    parts = path.removesuffix("/*").split("/", 12)
    if _LIKELY_PROJECT.match(path) or any("/".join(parts[:end]) in projects for end in range(2, len(parts))):
        return "project"
    return "home" if path.startswith("~") else "system"


def host_of(address: str) -> str:
    """The host of a URL, of `user@host:path` or of a mail address; the bucket of a bucket's URL."""
    address = address.strip().lower()
    if bucket := _BUCKET.match(address):
        return bucket[0]
    parts = _HOST.match(address)
    assert parts  # Every part is optional.
    host = parts[1].removeprefix("www.").rstrip(".")
    return f"{host}/{parts[2]}" if parts[2] and _SHARED_HOSTS.fullmatch(host) else host


def owner_of(host: str) -> str:
    """The word by which a host is spoken of: `bun` for get.bun.sh, and the account on a shared host."""
    return host.rpartition("/")[2] if "/" in host else host.split(".")[-2:][0]


def place_of_host(host: str) -> Place:
    """Whether a host is this machine or its private network. One that is not known counts as local."""
    return "local" if _LOCAL_HOST.fullmatch(host) else "outside"
