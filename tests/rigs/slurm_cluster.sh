#!/bin/bash
# slurm_cluster.sh SYSTEM FOLDER
# The first process of new network, mount and process namespaces: it starts Slurm with accounting from the Debian
# system in SYSTEM, with the settings in FOLDER/etc. Ending it ends everything that it started. See slurm.py.
set -euo pipefail

enter() {
  local system=$1 folder=$2 root=$2/root name pid
  read -r pid _ </proc/self/stat  # this is still the outer /proc, so the id is the one that the tests see
  echo "$pid" >"$folder/pid"
  ip link set lo up
  ip addr add 127.0.0.2/8 dev lo  # getaddrinfo finds nothing while 127.0.0.1 is the only IPv4 address
  hostname head
  mount --bind -o ro "$system" "$root"
  mount -t proc proc "$root/proc"
  mount -t sysfs -o ro sysfs "$root/sys"
  for name in dev run tmp; do mount -t tmpfs tmpfs "$root/$name"; done
  for name in null zero random urandom; do touch "$root/dev/$name"; mount --bind "/dev/$name" "$root/dev/$name"; done
  for name in passwd group hosts slurm; do mount --bind "$folder/etc/$name" "$root/etc/$name"; done
  mount --bind "$folder/log" "$root/var/log"
  exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin TZ=UTC chroot "$root" bash -euc "$(declare -f start await serve); serve"
}

start() { setsid "${@:2}" >"/var/log/$1.log" 2>&1 & }

await() {
  local deadline=$((SECONDS + 120))
  until "$@" >/var/log/await.log 2>&1; do
    [ $SECONDS -lt $deadline ] || { cat /var/log/await.log; echo "Timed out: $*"; return 1; }
    sleep .3
  done
}

serve() {
  chmod 755 /run /dev
  mkdir /run/munge /run/mysqld /run/state /dev/shm
  ln -s /proc/self/fd /dev/fd
  touch /dev/gpu{0..15}
  (umask 077; head -c 1024 /dev/urandom >/run/munge.key; head -c 32 /dev/urandom >/run/jwt.key)

  start munge munged -F --key-file /run/munge.key --seed-file /run/munge.seed
  # The database is thrown away and can be reached only from inside, so it has no passwords.
  local database=(--no-defaults --user=root --datadir=/run/db --innodb-log-file-size=16M)
  mariadb-install-db "${database[@]}" --skip-test-db >/dev/null
  start mariadb mariadbd "${database[@]}" --bind-address=127.0.0.1 --skip-grant-tables --innodb-use-native-aio=0
  await mariadb-admin --no-defaults -h 127.0.0.1 create slurm_acct_db
  start slurmdbd slurmdbd -D
  await sacctmgr -n show cluster
  sacctmgr -i add cluster rig

  start slurmctld slurmctld -D
  await sh -c 'scontrol ping | grep -q UP'
  for node in $(sinfo -hN -o %N | sort -u); do mkdir "/run/spool-$node"; start "$node" slurmd -D -N "$node"; done
  # slurmrestd refuses to run as root.
  start slurmrestd env SLURM_JWT=daemon setpriv --reuid rest --regid rest --clear-groups \
    slurmrestd -a rest_auth/jwt 127.0.0.1:6820
  await sh -c '[ "$(sinfo -h -o %T | sort -u)" = idle ]'
  await bash -c ': </dev/tcp/127.0.0.1/6820'
  touch /var/log/ready
  while :; do sleep 3600 & wait $!; done
}

[ $$ = 1 ] || { echo "Start this through tests/rigs/slurm.py, which makes its namespaces." >&2; exit 2; }
enter "$@"
