#!/bin/bash
# Writes one file from six MPI ranks on three "nodes": network namespaces with their own host names, joined by a bridge.
# Checks that the data crossed the bridge and that each node had one aggregator. Needs root on Debian.
#
# Everything happens inside private namespaces, so the machine's network, name and files are left as they were.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ ${1:-} != inside ]]; then
    source .ci/lib.sh
    need_debian iproute2
    use_mpi openmpi
    cargo build --features mpi --example nodes
    exec unshare --net --uts --mount --pid --fork --kill-child --mount-proc scripts/three-nodes.sh inside
fi

subnet=10.77.0
work=$(mktemp -d "$PWD/target/three-nodes.XXXXXX")
trap 'rm -rf "$work"' EXIT
mount -t tmpfs tmpfs /run
export TMPDIR=/run

hostname hub
ip link set lo up
ip link add bridge0 up type bridge
ip address add $subnet.254/24 dev bridge0
printf '%s\n' "127.0.0.1 localhost" "$subnet.254 hub" >"$work/hosts"
for i in 1 2 3; do
    ip netns add node$i
    ip link add port$i up master bridge0 type veth peer name eth0 netns node$i
    ip -n node$i address add $subnet.$i/24 dev eth0
    ip -n node$i link set eth0 up
    ip -n node$i link set lo up
    echo "$subnet.$i node$i" >>"$work/hosts"
done
mount --bind "$work/hosts" /etc/hosts

# Takes the place of ssh.
cat >/run/enter <<'END'
#!/bin/sh
node=$1
shift
exec ip netns exec "$node" unshare --uts sh -c "hostname $node; $*"
END
chmod +x /run/enter

OMPI_MCA_btl=self,tcp timeout 120 "$MPIEXEC" -n 6 --host node1:2,node2:2,node3:2 --bind-to none \
    --mca plm_rsh_agent /run/enter --mca plm_rsh_no_tree_spawn 1 --mca btl_tcp_if_include $subnet.0/24 \
    "$PWD/target/debug/examples/nodes" "$work/file" | tee "$work/report"

for i in 1 2 3; do
    aggregators=$(awk -v host=node$i '$2 == host && $5 > 0' "$work/report" | wc -l)
    stored_bytes=$(awk -v host=node$i '$2 == host { sum += $5 } END { print sum }' "$work/report")
    received_bytes=$(ip netns exec node$i cat /sys/class/net/eth0/statistics/rx_bytes)
    echo "node$i: $aggregators aggregator, stored $stored_bytes bytes, received $received_bytes over its link"
    # Two thirds of what a node stores comes from the other two.
    ((aggregators == 1 && received_bytes >= stored_bytes * 2 / 3))
done
echo "passed"
