# shellcheck shell=bash
# Slurm with its accounting database, whose limits it enforces. `nobody` is in the account `lab`.

# shellcheck source=tests/clusters/systems/slurm.sh
. "$SYSTEMS/slurm.sh"
# shellcheck disable=SC2034
ROOT=$CACHE/slurm-accounting-$SLURM_VERSION

is_installed() {
    [[ -d $ROOT && -x /usr/sbin/mariadbd ]]
}

install_packages() {
    apt_install mariadb-server-core mariadb-client-core
    unpack_from "$RELEASE" "$ROOT" slurmctld slurmd slurmdbd slurm-client munge
}

prepare() {
    local home=$1 database=(--no-defaults "--datadir=$1/database" --user=root)
    mariadb-install-db "${database[@]}" --skip-test-db >/dev/null
    daemon mariadbd /usr/sbin/mariadbd "${database[@]}" --socket="$home/database.sock" \
        --bind-address=127.0.0.1 --skip-grant-tables --innodb-flush-log-at-trx-commit=0
    await is_listening 3306
    (umask 77 && cat >"$home/slurmdbd.conf") <<CONF
$(grep -E '^(PluginDir|AuthInfo|SlurmUser)=' "$home/slurm.conf")
DbdHost=localhost
PidFile=$home/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
CONF
    printf '%s\n' AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=localhost \
        "AccountingStoragePass=$home/munge.sock" AccountingStorageEnforce=limits,qos >>"$home/slurm.conf"
    daemon slurmdbd slurmdbd -D
    await is_listening 6819
    admin sacctmgr --immediate add cluster test >/dev/null
    admin sacctmgr --immediate add account lab >/dev/null
    admin sacctmgr --immediate add user nobody account=lab >/dev/null
}
