"""Bytes kept on disk under a hash, and shared by processes. Whatever goes wrong is only a miss.

An entry is a checksum and then its payload. It is written under a temporary name and renamed, so there are no locks.
The folder is cut into shards that are each bounded, so that a store looks at only a small part of a large cache.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

LIMIT_BYTES = 512 << 20
SHARDS = 64

_CHECKSUM_BYTES = 32
_OWN_FILE = r"[0-9a-f]{64}\.anabranch(\.[0-9a-f]{16}\.part)?"


class Entry(NamedTuple):
    """One file of the cache. Entries sort from the least recently used."""

    used: float
    nbytes: int
    path: str


def folder() -> Path:
    chosen = os.environ.get("ANABRANCH_CACHE_DIR")
    if chosen:
        return Path(os.path.expanduser(chosen))
    import platformdirs

    return platformdirs.user_cache_path("anabranch", appauthor=False)


def key_of(*parts: str) -> str:
    digest = hashlib.sha256()
    for part in parts:
        encoded = part.encode(errors="surrogatepass")
        digest.update(b"%d:" % len(encoded) + encoded)
    return digest.hexdigest()


def load(key: str) -> bytes | None:
    """The payload stored under a key from `key_of`, if it is there and whole."""
    path = _path(key)
    try:
        content = path.read_bytes()
    except OSError:
        return None
    payload = content[_CHECKSUM_BYTES:]
    if content[:_CHECKSUM_BYTES] != _checksum(key, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return payload


def store(key: str, payload: bytes) -> None:
    """Keep a payload if that can be done, making room by dropping what was used least recently."""
    budget = LIMIT_BYTES // SHARDS - _CHECKSUM_BYTES - len(payload)
    if budget < 0:
        return
    path = _path(key)
    partial = f"{path}.{os.urandom(8).hex()}.part"
    try:
        # Entries are machine code, so other users get no way in.
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        _trim(path.parent, budget)
        with open(partial, "xb") as file:
            file.write(_checksum(key, payload) + payload)
        os.replace(partial, path)
    except BaseException as error:
        _remove(partial)
        if not isinstance(error, OSError):
            raise


def entries() -> list[Entry]:
    return [entry for shard in range(SHARDS) for entry in _entries_in(_shard(shard))]


def clear() -> list[Entry]:
    """Remove our own files, and no others that the folder may hold. Returns those that are gone."""
    removed = [entry for entry in entries() if _remove(entry.path)]
    for shard in {os.path.dirname(entry.path) for entry in removed}:
        with contextlib.suppress(OSError):
            os.rmdir(shard)
    return removed


def _shard(number: int) -> Path:
    return folder() / f"{number % SHARDS:02x}"


def _path(key: str) -> Path:
    return _shard(int(key[:4], 16)) / f"{key}.anabranch"


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _entries_in(shard: Path) -> list[Entry]:
    found = []
    with contextlib.suppress(OSError), os.scandir(shard) as listing:
        for file in listing:
            if re.fullmatch(_OWN_FILE, file.name):
                with contextlib.suppress(OSError):  # Another process may have just removed it.
                    status = file.stat(follow_symlinks=False)
                    found.append(Entry(status.st_mtime, status.st_size, file.path))
    return found


def _trim(shard: Path, budget: int) -> None:
    for entry in sorted(_entries_in(shard), reverse=True):
        budget -= entry.nbytes
        if budget < 0:
            _remove(entry.path)


def _remove(path: str) -> bool:
    try:
        os.remove(path)
    except OSError:
        return False
    return True
