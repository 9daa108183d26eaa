# shellcheck shell=bash
# A personal HTCondor pool, run by `nobody`, with one partitionable slot. Its controller is the
# schedd. Debian 12 has no package, so this is Debian 13's.

ROOT=$CACHE/htcondor

is_installed() {
    [[ -d $ROOT ]]
}

install_packages() {
    unpack_from trixie "$ROOT" condor
}

start() {
    local home=$CLUSTER/htcondor
    mkdir -p "$home"/{root,spool,execute,lock} "$CLUSTER/log/htcondor"
    chown nobody: "$home"/{spool,execute,lock} "$CLUSTER/log/htcondor"
    # The cache may be in a home directory that `nobody` cannot enter.
    mount --bind -o ro "$ROOT" "$home/root"
    offer "$home/root" "$home"/root/usr/{bin,sbin,libexec/condor}/condor_*

    cat >"$home/config" <<CONF
RELEASE_DIR = $home/root/usr
BIN = $CLUSTER/bin
SBIN = $CLUSTER/bin
LIBEXEC = $CLUSTER/bin
LOCAL_DIR = $home
LOCK = $home/lock
LOG = $CLUSTER/log/htcondor
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
CONDOR_HOST = 127.0.0.1
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
ENABLE_KERNEL_TUNING = false
BASE_CGROUP =
MOUNT_UNDER_SCRATCH =
MAIL = /bin/true
JAVA =
DOCKER =
SINGULARITY =
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = *
ALLOW_WRITE = *
ALLOW_DAEMON = *
ALLOW_NEGOTIATOR = *
ALLOW_ADMINISTRATOR = *
NUM_CPUS = 2
MEMORY = 4000
RUNBENCHMARKS = false
STARTD_DETECT_GPUS =
ENABLE_URL_TRANSFERS = false
UPDATE_INTERVAL = 2
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_MIN_INTERVAL = 0
NEGOTIATOR_CYCLE_DELAY = 0
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 0
PERIODIC_EXPR_INTERVAL = 1
CONF
    publish "CONDOR_CONFIG=$home/config"
    daemon condor_master "${AS_NOBODY[@]}" condor_master -f
    await is_idle
    await client condor_q
}

AS_NOBODY=(setpriv --reuid=nobody --regid=nogroup --clear-groups)

client() {
    admin "${AS_NOBODY[@]}" "$@"
}

is_idle() {
    [[ $(client condor_status -af State) == Unclaimed ]]
}

start_controller() {
    client condor_on -daemon schedd >/dev/null
    await client condor_q
}

# A fast shutdown leaves the jobs running, for the next schedd to reconnect to.
stop_controller() {
    client condor_off -fast -daemon schedd >/dev/null
    await has_no_schedd
}

has_no_schedd() {
    ! pgrep --full "$CLUSTER/htcondor/root/usr/sbin/condor_schedd"
}
