#!/bin/sh
# unpack PREFIX SCRATCH: puts this bundle's conda packages, or its interpreter, into PREFIX.
set -eu

if [ -d python ]; then
    mkdir -p "$1"
    cp -RP python/. "$1"
    # The interpreter finds its files by itself, but its build settings name their directory.
    "$1/bin/python3" -I -B -c '
import pathlib, sys
for file in pathlib.Path(sys.prefix).glob("lib/python*/_sysconfigdata*.py"):
    file.write_bytes(file.read_bytes().replace(b"@PREFIX@", sys.prefix.encode()))'
else
    # micromamba takes an existing directory only if it looks like an environment.
    mkdir -p "$1/conda-meta" "$2"
    env -i PATH="$PATH" HOME="$2" TMPDIR="$2" ./micromamba install --yes --quiet --offline \
        --no-rc --no-pyc --no-allow-softlinks --root-prefix "$2/root" --prefix "$1" \
        --file conda/explicit.txt
fi
