"""Repacks a wheel's program, libraries and licences for users without Python."""

from __future__ import annotations

import io
import re
import tarfile
import zipfile
from calendar import timegm
from pathlib import Path

DIRECTORY_BY_PATTERN = {
    r"[^/]+\.data/scripts/": "bin/",
    r"[^/]+\.data/data/": "",
    r"[^/]+\.dist-info/licenses/": "share/doc/onnx-dtypefix/",
}


def write_archive(wheel: Path) -> Path:
    name = f"onnx-dtypefix-{wheel.name.split('-')[1]}-linux-x86_64"
    path = wheel.with_name(f"{name}.tar.gz")
    with zipfile.ZipFile(wheel) as source, tarfile.open(path, "w:gz") as archive:
        for member in source.infolist():
            for pattern, directory in DIRECTORY_BY_PATTERN.items():
                if match := re.match(pattern, member.filename):
                    entry = tarfile.TarInfo(f"{name}/{directory}{member.filename[match.end() :]}")
                    entry.size, entry.mtime = member.file_size, timegm(member.date_time)
                    entry.mode = member.external_attr >> 16 & 0o777
                    archive.addfile(entry, io.BytesIO(source.read(member)))
    return path
