# What the checks share. Source it from the repository's root.
# shellcheck shell=bash

die() { echo "FAILED: $*" >&2 && exit 1; }
say() { printf '\n-- %s\n' "$*"; }

# Waits far longer than anything takes, so that only a hang fails.
eventually() {
    local deadline=$((SECONDS + 300))
    until "$@"; do
        ((SECONDS < deadline)) || die "never came true: $*"
        sleep 0.5
    done
}

# Starts the calling script again in namespaces of its own, with nothing but loopback. Whatever
# it mounts or starts goes when it ends.
isolate() {
    if [[ $$ != 1 ]]; then
        [[ $EUID == 0 ]] || die "namespaces need root"
        exec unshare --mount --net --pid --kill-child --mount-proc "$@"
    fi
    ip link set lo up
}

# After `isolate`: lets it change the system as it likes, in memory, where no service manager is
# in reach. Sets `scratch` to an empty directory.
cover_system() {
    mount -t tmpfs -o mode=755 tmpfs /run
    scratch=/run/scratch
    mkdir "$scratch"
    local it
    for it in etc usr var; do
        mkdir -p "/run/layers/$it"/{upper,work}
        mount -t overlay overlay \
            -o "lowerdir=/$it,upperdir=/run/layers/$it/upper,workdir=/run/layers/$it/work" "/$it"
    done
    # A node of this machine's own is not the checks' business.
    rm -rf /var/lib/smartgrid
}

# Container images often tell dpkg to leave manuals out.
install_package() { dpkg --path-include='/usr/share/*' --install "$1"; }
