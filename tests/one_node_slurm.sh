#!/usr/bin/env bash
# one_node_slurm.sh FOLDER COMMAND...
# Runs COMMAND, as root, beside a one-node Slurm that lives in FOLDER. It has a network of its own, with only loopback.
set -euo pipefail
if [ -z "${OWN_NETWORK:-}" ]; then
  OWN_NETWORK=1 exec unshare --net bash "$0" "$@"
fi
home=$1
shift
ip link set lo up
ip address add 127.0.0.2/8 dev lo # Slurm resolves no name unless there is an address besides 127.0.0.1

node=$(hostname -s)
export SLURM_CONF=$home/slurm.conf
cat >"$SLURM_CONF" <<SETTINGS
ClusterName=statreg
SlurmctldHost=$node(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$home/socket
StateSaveLocation=$home
SlurmdSpoolDir=$home
SlurmctldPidFile=$home/controller.pid
SlurmdPidFile=$home/node.pid
JobCompType=jobcomp/filetxt
JobCompLoc=$home/jobs.txt
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=$node NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=only Nodes=$node Default=YES
SETTINGS

trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
mungekey --keyfile="$home/key"
munged --foreground --force --key-file="$home/key" --socket="$home/socket" --pid-file="$home/munge.pid" \
  --seed-file="$home/seed" &>"$home/munge.log" &
until [ -S "$home/socket" ] || ((SECONDS > 10)); do sleep 0.1; done
slurmctld -D &>"$home/controller.log" &
slurmd -D &>"$home/node.log" &
until [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; do
  ((SECONDS < 40)) || { tail "$home"/*.log >&2; exit 1; }
  sleep 0.3
done
"$@"
