#!/bin/bash
# A one-node Slurm in the folder $1, until it is sent SIGTERM. Run it under
# `unshare --net --uts --mount`, so that it has a loopback, a host name and a hosts file of its own.
set -eu
cd "$1"
ip link set lo up
ip address add 127.0.0.2/8 dev lo # without a second address, getaddrinfo finds no IPv4
hostname node
printf '127.0.0.1 localhost\n127.0.0.2 node\n' > hosts
mount --bind hosts /etc/hosts
mkdir state spool
mungekey --create --keyfile="$1/munge.key"

export SLURM_CONF="$1/slurm.conf"
cat > slurm.conf <<EOF
ClusterName=test
SlurmctldHost=node
SlurmUser=root
AuthInfo=socket=$1/munge.socket,cred_expire=10
StateSaveLocation=$1/state
SlurmdSpoolDir=$1/spool
SlurmctldPidFile=$1/slurmctld.pid
SlurmdPidFile=$1/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
MpiDefault=none
NodeName=node CPUs=8 RealMemory=64000
PartitionName=test Nodes=node State=UP
EOF

munged --foreground --force --key-file="$1/munge.key" --socket="$1/munge.socket" \
  --pid-file="$1/munge.pid" --seed-file="$1/munge.seed" > munged.log 2>&1 &
trap 'scancel --partition=test; sleep 2; kill $(jobs -p)' EXIT
until [ -S munge.socket ]; do sleep 0.1; done
slurmctld -D > slurmctld.log 2>&1 &
slurmd -D > slurmd.log 2>&1 &
until sinfo --noheader --format=%T 2>/dev/null | grep -qx idle; do sleep 0.5; done
touch ready
wait
