#!/usr/bin/env bash
# Runs a command on a one-node Slurm cluster that exists only while the command runs. As root, on Debian:
#
#     apt-get install slurmctld slurmd slurm-client munge iproute2
#     .ci/slurm.sh proofshield run --workflow-profile slurm --config preset=test
#
# The cluster has its own network (loopback only), mounts and processes, so it touches no Slurm that is installed.
# It offers one GPU that is not there: enough to see how GPU jobs are submitted and started.
set -euo pipefail

if [[ $$ != 1 ]]; then
    exec unshare --net --uts --mount --pid --fork --kill-child --mount-proc "$0" "$@"
fi

ip link set lo up
# Slurm looks names up with AI_ADDRCONFIG, for which 127.0.0.1 alone does not count as having IPv4.
ip address add 127.0.0.2/8 dev lo
hostname localhost
for directory in /etc/slurm /etc/munge /run/munge /var/lib/munge /var/log/munge /var/lib/slurm /var/log/slurm; do
    mkdir -p $directory
    mount -t tmpfs -o mode=755 tmpfs $directory
done

cat > /etc/slurm/slurm.conf << END
ClusterName=local
SlurmctldHost=localhost
SlurmUser=root
StateSaveLocation=/var/lib/slurm/state
SlurmdSpoolDir=/var/lib/slurm/spool
SlurmctldPidFile=/var/lib/slurm/slurmctld.pid
SlurmdPidFile=/var/lib/slurm/slurmd.pid
SlurmctldLogFile=/var/log/slurm/slurmctld.log
SlurmdLogFile=/var/log/slurm/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=localhost CPUs=$(nproc --all) RealMemory=8000 Gres=gpu:1
PartitionName=main Nodes=localhost Default=YES
END
echo "Name=gpu File=/dev/zero" > /etc/slurm/gres.conf

mungekey --create
munged --force
slurmctld
slurmd
for _ in {1..100}; do
    [[ $(sinfo --noheader --format=%t 2> /dev/null) == idle ]] && ready=yes && break
    sleep 0.2
done
[[ ${ready:-} ]] || { cat /var/log/slurm/*.log >&2; exit 1; }

"$@"
exit
