#!/bin/sh
# Adds this machine's load and its compilers to the site's advert.
#
#     [monitors.host]
#     command = ["./host.sh"]
#     every = "30s"
#
# A job can then ask for `--require compiler_gcc=true`, or `--requirements 'other.host_load < 4'`.
set -eu

read -r load _ < /proc/loadavg
compilers=
for name in gcc clang gfortran rustc nvcc; do
    if command -v "$name" > /dev/null; then
        compilers="$compilers${compilers:+, }\"$name\""
    fi
done
# Each change is a new advert, so the load is cut to a whole number.
printf '{"host": {"load": %s}, "compiler": [%s]}\n' "${load%.*}" "$compilers"
