"""A package index in a folder, with small wheels that the tests build."""

import io
import os
import tarfile
import zipfile
from pathlib import Path


class Index:
    def __init__(self, root: Path):
        self.root, self.url = root, root.as_uri()
        for name in ("pip", "setuptools", "wheel"):  # what uv seeds an environment with
            self.wheel(name, "1.0")

    def _file(self, name: str, file: str, day: str | None, size=None) -> Path:
        folder = self.root / name
        folder.mkdir(parents=True, exist_ok=True)
        dated = f' data-upload-time="{day}T00:00:00Z"' if day else ""
        dated += f' data-size="{size}"' if size else ""
        with (folder / "index.html").open("a") as page:
            page.write(f'<a href="{file}"{dated}>{file}</a>\n')
        return folder / file

    def wheel(self, name, version, day="2020-01-01", requires=(), code="", tag="py3-none-any") -> Path:
        path, info = self._file(name, f"{name}-{version}-{tag}.whl", day), f"{name}-{version}.dist-info"
        needs = "".join(f"Requires-Dist: {one}\n" for one in requires)
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(f"{name}.py", code)
            archive.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
            )
            archive.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
            archive.writestr(f"{info}/RECORD", "")
        return path

    def _source(self, name, version, files: dict[str, bytes]) -> None:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for path, content in files.items():
                member = tarfile.TarInfo(f"{name}-{version}/{path}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        self._file(name, f"{name}-{version}.tar.gz", "2020-01-01", packed.tell()).write_bytes(
            packed.getvalue()
        )

    def broken_source(self, name, version) -> None:
        self._source(
            name, version, {"pyproject.toml": b'[build-system]\nrequires = []\nbuild-backend = "os"\n'}
        )

    def large_source(self, name, version) -> None:
        metadata = f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n".encode()
        self._source(
            name, version, {"PKG-INFO": metadata, "pyproject.toml": b"", "data": os.urandom(3 << 20)}
        )
