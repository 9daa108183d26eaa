# shellcheck shell=bash
# Slurm without an accounting database. Jobs in the partition `urgent` pre-empt those in `main`,
# the default. SLURM_VERSION chooses between the releases that Debian 13 and Debian 12 have.

case ${SLURM_VERSION:=24.11} in
24.11) RELEASE=trixie ;;
22.05) RELEASE=bookworm ;;
*) die "unknown SLURM_VERSION $SLURM_VERSION: expected 24.11 or 22.05" ;;
esac
ROOT=$CACHE/slurm-$SLURM_VERSION
MACHINES=(node1)

is_installed() {
    [[ -d $ROOT ]]
}

install_packages() {
    unpack_from "$RELEASE" "$ROOT" slurmctld slurmd slurm-client munge
}

# A variant may add to the settings in this directory, and start what they need.
prepare() { :; }

start() {
    local home=$CLUSTER/slurm machine port=6820
    mkdir -p "$home"/{root,state}
    # The cache may be in a home directory that `nobody` cannot enter.
    mount --bind -o ro "$ROOT" "$home/root"
    offer "$home/root" "$home"/root/usr/sbin/{munged,mungekey,slurm*d-wlm,slurmdbd} \
        "$home"/root/usr/bin/s{acct,acctmgr,alloc,batch,cancel,control,info,queue,run}
    # Open MPI prefers the srun that lies beside it, which may be of another release.
    [[ ! -e /usr/bin/srun ]] || mount --bind "$CLUSTER/bin/srun" /usr/bin/srun

    admin mungekey --create --keyfile="$home/munge.key"
    daemon munged munged --foreground --force --key-file="$home/munge.key" \
        --socket="$home/munge.sock" --pid-file="$home/munge.pid" --seed-file="$home/munge.seed"

    cat >"$home/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
PluginDir=$(echo "$home"/root/usr/lib/*-linux-gnu/slurm-wlm)
AuthInfo=socket=$home/munge.sock
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/%n
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/%n.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
MessageTimeout=3
KillWait=3
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
CONF
    publish "SLURM_CONF=$home/slurm.conf"
    prepare "$home"
    for machine in "${MACHINES[@]}"; do
        mkdir "$home/$machine"
        echo "NodeName=$machine Port=$((port++)) CPUs=2 RealMemory=4000" >>"$home/slurm.conf"
    done
    # Later releases would otherwise make cgroups on the host.
    [[ $SLURM_VERSION == 22.05 ]] || echo CgroupPlugin=disabled >"$home/cgroup.conf"
    [[ $(admin sinfo --version) == *" $SLURM_VERSION."* ]] || die "$ROOT is not Slurm $SLURM_VERSION"

    await test -S "$home/munge.sock"
    start_controller
    for machine in "${MACHINES[@]}"; do
        # With a host name each, MPI takes them for different machines.
        # shellcheck disable=SC2016
        daemon "slurmd-$machine" unshare --uts \
            sh -c 'hostname "$0" && exec slurmd -D -N "$0" -d "$1"' "$machine" \
            "$CLUSTER/bin/slurmstepd"
    done
    await is_idle
}

is_idle() {
    [[ $(admin sinfo --noheader --partition=main --format='%t %D') == "idle ${#MACHINES[@]}" ]]
}

start_controller() {
    is_running slurmctld || daemon slurmctld slurmctld -D
    await is_listening 6817
    await admin squeue
}

stop_controller() {
    stop_daemon slurmctld
}
