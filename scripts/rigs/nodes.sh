#!/bin/bash
# nodes.sh NODES RANKS_PER_NODE COMMAND...: runs a command in which Open MPI's mpiexec starts its ranks on a cluster.
#
# The nodes, node1, node2 and so on, are network namespaces with their own host names, joined by a bridge. Ranks fill
# them in order, and talk through shared memory within a node and TCP between nodes. All share this machine's cores and
# files. The namespaces are private and end with the command, so the machine's network and name are left as they were.
# Needs root, iproute2, and Open MPI 4 or 5.
#
#   NODE_LINK_RATE   limits what each node sends, in the units of tc, such as 1gbit
set -euo pipefail

if [[ ${1:-} != --inside ]]; then
    if [[ $# -lt 3 || ! $1 =~ ^[1-9][0-9]*$ || ! $2 =~ ^[1-9][0-9]*$ ]] || (($1 > 253)); then
        echo "usage: $0 NODES RANKS_PER_NODE COMMAND...   (at most 253 nodes)" >&2
        exit 2
    fi
    exec unshare --net --uts --mount --pid --fork --kill-child --mount-proc bash "$0" --inside "$@"
fi
nodes=$2
ranks_per_node=$3
shift 3

subnet=10.77.0
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm

hostname hub
ip link set lo up
ip link add bridge0 up type bridge
ip address add $subnet.254/24 dev bridge0
printf '%s\n' "127.0.0.1 localhost" "$subnet.254 hub" >/run/hosts
for i in $(seq "$nodes"); do
    ip netns add "node$i"
    ip link add "port$i" up master bridge0 type veth peer name eth0 netns "node$i"
    ip -n "node$i" address add "$subnet.$i/24" dev eth0
    ip -n "node$i" link set eth0 up
    ip -n "node$i" link set lo up
    if [[ ${NODE_LINK_RATE:-} ]]; then
        tc -n "node$i" qdisc add dev eth0 root tbf rate "$NODE_LINK_RATE" burst 256kb latency 50ms
    fi
    echo "$subnet.$i node$i" >>/run/hosts
    echo "node$i slots=$ranks_per_node" >>/run/hostfile
done
mount --bind /run/hosts /etc/hosts

# This takes the place of ssh. Each node has its own directory for Open MPI's sessions.
cat >/run/enter <<'END'
#!/bin/sh
node=$1
shift
mkdir -p "/run/$node"
TMPDIR=/run/$node exec ip netns exec "$node" unshare --uts sh -c "hostname $node; $*"
END
chmod +x /run/enter

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp OMPI_MCA_btl_tcp_if_include=$subnet.0/24
# Open MPI takes each node for a whole machine. Its ranks would be bound to the same cores, and spin on them.
export OMPI_MCA_mpi_yield_when_idle=1
export OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
# The launchers of Open MPI 4 and 5 have different names for the same settings.
export OMPI_MCA_orte_default_hostfile=/run/hostfile PRTE_MCA_prte_default_hostfile=/run/hostfile
export OMPI_MCA_plm_rsh_agent=/run/enter PRTE_MCA_plm_ssh_agent=/run/enter
export OMPI_MCA_plm_rsh_no_tree_spawn=1 PRTE_MCA_plm_ssh_no_tree_spawn=1
export OMPI_MCA_rmaps_base_mapping_policy=slot PRTE_MCA_rmaps_default_mapping_policy=slot
"$@"
