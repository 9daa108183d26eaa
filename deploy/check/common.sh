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

# Copies a Debian tree to `$work/root`, which goes when the script ends.
make_root() {
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    cp -a "$1" "$work/root"
}

# Makes a disk of that, whose one service runs a program. Further arguments are lines of its unit.
make_disk() {
    printf '%s\n' '[Unit]' {Requires,After}=multi-user.target {Success,Failure}Action=poweroff \
        '[Service]' "ExecStart=$1" WorkingDirectory=/opt User=root StandardOutput=file:/dev/ttyS1 \
        "${@:2}" >"$work/root/etc/systemd/system/check.service"
    mkfs.ext4 -q -d "$work/root" "$work/disk" 3G
}

# Boots that disk with a tree's kernel and no network, and expects the program to say these words.
boot() {
    timeout 30m qemu-system-x86_64 -nodefaults -display none -nic none -no-reboot -m 2G \
        -kernel "$1"/boot/vmlinuz-* -initrd "$1"/boot/initrd.img-* \
        -append 'root=/dev/vda rw quiet panic=-1 console=ttyS0 systemd.unit=check.service' \
        -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" \
        -serial "file:$work/console" -serial stdio </dev/null | tee "$work/said"
    grep -q "^-- $2" "$work/said" || die "$(tail -n 20 "$work/console")"
}
