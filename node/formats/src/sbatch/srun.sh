#!/bin/sh
# Stands in for Slurm's srun: runs a command once for each task, on this machine.
set -eu

# Started by itself, as one of those tasks.
if [ "${1-}" = --as-task ]; then
    shift
    rank=${OMPI_COMM_WORLD_RANK-${PMI_RANK-$SLURM_PROCID}}
    exec env SLURM_PROCID="$rank" SLURM_LOCALID="$rank" "$@"
fi

tasks=${SLURM_NTASKS-1} cpus=${SLURM_CPUS_PER_TASK-1} waits=${SBATCH_SRUN_WAITS-yes}
while [ $# -gt 0 ]; do
    option=$1
    case $option in
    --) shift && break ;;
    --*=*) value=${option#*=} option=${option%%=*} ;;
    -[ncNtJpAmG]?*) value=${option#??} option=${option%"$value"} ;;
    -[ncNtJpAmG] | --ntasks* | --cpus-per-task | --nodes | --time | --job-name | --mem | --export | \
        --mem-per-cpu | --mpi | --gres | --gpus | --gpus-per-* | --*[-_]bind | --distribution | --hint)
        shift && value=${1-}
        ;;
    -*) ;;
    *) break ;;
    esac
    case $option in
    -n | --ntasks | --ntasks-per-node) tasks=$value ;;
    -c | --cpus-per-task) cpus=$value ;;
    --export) [ "$value" = ALL ] || { echo "srun: only --export=ALL works here" >&2 && exit 1; } ;;
    --overlap | -O | --overcommit) waits=no ;;
    -N | --nodes) [ "${value%%-*}" = 1 ] || { echo "srun: the job has one node" >&2 && exit 1; } ;;
    -[tJpAmGuvQKl] | -K? | --time | --job-name | --partition | --account | --mem | --mem-per-cpu | \
        --mpi | --gres | --gpus | --gpus-per-* | --*[-_]bind | --distribution | --hint | --exact | \
        --exclusive | --unbuffered | --verbose | --quiet | --label | --kill-on-bad-exit | --wait) ;;
    *) echo "srun: $option does not work outside Slurm" >&2 && exit 1 ;;
    esac
    shift
done
[ $# -gt 0 ] || { echo "srun: no command" >&2 && exit 1; }

# As under Slurm, a command waits until earlier ones leave it enough of the job's CPUs.
held=
release() {
    for cpu in $held; do rmdir "$SBATCH_RUNTIME/cpus/$cpu"; done
    held=
}
take_cpus() {
    lacking=$((tasks * cpus < SMARTGRID_CORES ? tasks * cpus : SMARTGRID_CORES))
    for cpu in $(seq "$SMARTGRID_CORES"); do
        if [ "$lacking" -gt 0 ] && mkdir "$SBATCH_RUNTIME/cpus/$cpu" 2>/dev/null; then
            held="$held $cpu" lacking=$((lacking - 1))
        fi
    done
    [ "$lacking" -eq 0 ]
}
trap release EXIT
trap 'exit 143' TERM
while [ "$waits" = yes ] && ! take_cpus; do
    release
    sleep "0.$(($$ % 90 + 10))"
done

[ "${OMP_NUM_THREADS-}" != "$SMARTGRID_CORES" ] || export OMP_NUM_THREADS="$cpus"
export SLURM_NTASKS="$tasks" SLURM_NPROCS="$tasks" SLURM_TASKS_PER_NODE="$tasks" SBATCH_SRUN_WAITS=no
if [ "$tasks" -eq 1 ]; then
    "$@"
elif command -v mpirun >/dev/null; then
    # Without it, each copy of an MPI program would think itself the only one.
    OMPI_MCA_rmaps_base_oversubscribe=1 mpirun -n "$tasks" "$0" --as-task "$@"
else
    copies='' worst=0
    for rank in $(seq 0 $((tasks - 1))); do
        SLURM_PROCID=$rank "$0" --as-task "$@" &
        copies="$copies $!"
    done
    for copy in $copies; do wait "$copy" || worst=$(($? > worst ? $? : worst)); done
    exit "$worst"
fi
