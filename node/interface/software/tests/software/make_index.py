"""make_index.py DIRECTORY VERSION: adds `private` to a Python index and a conda channel."""

import hashlib
import io
import json
import platform
import sys
import tarfile
import zipfile
from pathlib import Path

root, version = Path(sys.argv[1]), sys.argv[2]

simple = root / "simple/private"
simple.mkdir(parents=True, exist_ok=True)
for glibc in ("2_17", "2_31"):
    tag, info = f"py3-none-manylinux_{glibc}_{platform.machine()}", f"private-{version}.dist-info"
    files = {
        "private.py": f"BUILD = '{version} {glibc}'\n",
        f"private-{version}.data/scripts/private-tool": "#!python\nimport private\nprint('ran')\n",
        f"private-{version}.data/data/share/private.txt": "shared\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: private\nVersion: {version}\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(simple / f"private-{version}-{tag}.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
links = [f'<a href="{wheel.name}">{wheel.name}</a>\n' for wheel in simple.glob("*.whl")]
(simple / "index.html").write_text("".join(links))

record = {
    "name": "private",
    "version": version,
    "build": "0",
    "build_number": 0,
    "depends": ["__glibc >=2.28"],
    "noarch": "generic",
    "subdir": "noarch",
}
files = {
    "bin/private": "#!/bin/sh\necho private\n",
    "etc/conda/activate.d/private.sh": 'export PRIVATE_HOME="$CONDA_PREFIX/two\nlines"\n',
}
files |= {"info/files": "\n".join(files), "info/index.json": json.dumps(record)}
archive = root / f"noarch/private-{version}-0.tar.bz2"
archive.parent.mkdir(exist_ok=True)
with tarfile.open(archive, "w:bz2") as package:
    for name, text in files.items():
        member = tarfile.TarInfo(name)
        member.size, member.mode = len(text), 0o755
        package.addfile(member, io.BytesIO(text.encode()))
record |= {
    "sha256": hashlib.sha256(archive.read_bytes()).hexdigest(),
    "size": archive.stat().st_size,
}
(root / "noarch/repodata.json").write_text(json.dumps({"packages": {archive.name: record}}))
