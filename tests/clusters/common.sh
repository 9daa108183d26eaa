# shellcheck shell=bash
# What `with`, `install` and `controller` share. Each file in systems/ defines is_installed,
# install_packages, start, stop_controller and start_controller.

PATH=$PATH:/usr/sbin:/sbin
# shellcheck disable=SC2034
CACHE=${XDG_CACHE_HOME:-${HOME:-/root}/.cache}/smartgrid-clusters
SYSTEMS=$(dirname "$(realpath "${BASH_SOURCE[0]}")")/systems

die() {
    echo "$*" >&2
    exit 2
}

is_system() {
    [[ -f $SYSTEMS/$1.sh ]] || die "unknown system $1: expected slurm, slurm-pair, slurm-accounting, gridengine or htcondor"
}

load() {
    is_system "$1"
    # shellcheck disable=SC1090
    . "$SYSTEMS/$1.sh"
}

# Waits up to a minute for a command to succeed.
await() {
    local deadline=$((SECONDS + 60))
    until "$@" &>/dev/null; do
        ((SECONDS < deadline)) || die "gave up waiting for: $*"
        sleep 0.1
    done
}

# Adds KEY=VALUE settings to the clients' environment.
publish() {
    printf '%s\n' "$@" >>"$CLUSTER/env"
}

# offer TREE PROGRAM...: puts programs that `unpack_from` has unpacked in the clients' PATH. Each is
# started through the tree's own loader and libraries, so jobs see the host as it is.
offer() {
    local tree=$1 loader libraries program name
    shift
    loader=$(find "$tree"/{usr/,}lib/*-linux-gnu -maxdepth 1 -name 'ld-linux*' -print -quit 2>/dev/null || true)
    libraries=$(printf '%s:' "$tree"/{usr/,}lib{/*-linux-gnu,}{,/condor,/slurm-wlm})
    mkdir -p "$CLUSTER/loaders"
    for program in "$@"; do
        [[ -f $program ]] || continue
        # Debian gives Slurm's daemons their usual names only on installation.
        name=$(basename "$program" -wlm)
        # Slurm goes by a process's name, which comes from the path that started it. It also runs
        # its own first argument again.
        ln -sf "$loader" "$CLUSTER/loaders/$name"
        printf '#!/bin/sh\nexec %s --argv0 %s --library-path %s %s "$@"\n' \
            "$CLUSTER/loaders/$name" "$CLUSTER/bin/$name" "${libraries%:}" "$program" \
            >"$CLUSTER/bin/$name"
        chmod +x "$CLUSTER/bin/$name"
    done
}

# Runs a command as root in the clients' environment.
admin() {
    local settings
    mapfile -t settings <"$CLUSTER/env"
    env -i "${settings[@]}" "$@"
}

# daemon NAME COMMAND...: starts one that stays in the foreground, apart from the caller's
# session and streams.
daemon() {
    local name=$1
    shift
    # shellcheck disable=SC2016
    admin setsid --fork sh -c 'echo $$ >"$0"; cd /; exec "$@"' "$CLUSTER/$name.pid" "$@" \
        </dev/null &>>"$CLUSTER/log/$name"
    await test -s "$CLUSTER/$name.pid"
}

is_running() {
    [[ -s $CLUSTER/$1.pid && $(ps -o state= -p "$(<"$CLUSTER/$1.pid")") == [^Z] ]]
}

has_ended() {
    ! is_running "$1"
}

# stop_daemon NAME [SIGNAL]
stop_daemon() {
    has_ended "$1" || kill "-${2:-TERM}" "$(<"$CLUSTER/$1.pid")"
    await has_ended "$1"
    rm -f "$CLUSTER/$1.pid"
}

# A client that finds a port closed may wait seconds before it tries again.
is_listening() {
    [[ -n $(ss --no-header --listening --tcp "sport = :$1") ]]
}
