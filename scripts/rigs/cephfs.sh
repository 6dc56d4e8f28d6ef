#!/bin/bash
# cephfs.sh COMMAND...: runs a command beside a real CephFS with two ceph-fuse clients, then takes it down again.
#
# The cluster listens on loopback and keeps its objects in memory. The command gets the variables that on-client.sh
# describes. Needs root on Debian.
#
#   CEPHFS_DELAY   the most seconds by which a reply from an object store is held up, as on a busy cluster
set -euo pipefail
script=$(realpath "$0")
(($#)) || { sed -n '2,/^set/s/^# \?//p' "$script" && exit 2; }
source "$(dirname "$script")/../../.ci/lib.sh"
need_debian ceph-mon ceph-osd ceph-mds ceph-fuse ceph-common attr

object_stores=2
monitor=v2:127.0.0.1:43417
state=$(mktemp -d /var/tmp/fcoll-rig-cephfs.XXXXXX)
export CEPH_CONF=$state/ceph.conf
daemons=()

take_down() {
    umount --lazy --quiet "$state"/client? || true
    ((${#daemons[@]} == 0)) || kill -KILL "${daemons[@]}" || true
    wait
    rm -rf --one-file-system "$state"
}
trap 'take_down 2>/dev/null' EXIT

# Starts a daemon in the foreground of a background job, so that its process id is known.
start() {
    "$@" -f >>"$state/daemons.log" 2>&1 &
    daemons+=($!)
}

# wait_for COMMAND...
wait_for() {
    local deadline=$((SECONDS + 120))
    until "$@"; do
        ((SECONDS < deadline)) || { echo "gave up waiting for: $*" >&2 && tail "$state"/*.log >&2 && exit 1; }
        sleep 0.2
    done
}

cluster_id=$(</proc/sys/kernel/random/uuid)
cat >"$CEPH_CONF" <<END
[global]
fsid = $cluster_id
mon_host = $monitor
public_addr = 127.0.0.1
ms_bind_msgr1 = false
auth_client_required = none
auth_cluster_required = none
auth_service_required = none
run_dir = $state
crash_dir = $state
admin_socket = $state/\$name.\$pid.socket
log_file = $state/\$name.log
mon_cluster_log_to_file = false
# One copy of each object, all on one host.
mon_allow_pool_size_one = true
osd_pool_default_size = 1
osd_crush_chooseleaf_type = 0
[mon]
mon_data = $state/mon
[mds]
mds_data = $state/mds
[osd]
osd_data = $state/osd\$id
osd_objectstore = memstore
memstore_device_bytes = $((4 << 30))
[client]
ms_inject_delay_type = osd
ms_inject_delay_max = ${CEPHFS_DELAY:-0}
ms_inject_delay_probability = $([[ ${CEPHFS_DELAY:-} ]] && echo 1 || echo 0)
END

quietly() { "$@" >>"$state/set-up.log" 2>&1 || { tail "$state/set-up.log" >&2 && return 1; }; }

mkdir "$state"/{mon,mds,client0,client1}
quietly monmaptool --create --fsid "$cluster_id" --addv only "[$monitor]" "$state/monitors"
quietly ceph-mon --id only --mkfs --monmap "$state/monitors"
start ceph-mon --id only
for ((store = 0; store < object_stores; store++)); do
    store_id=$(</proc/sys/kernel/random/uuid)
    mkdir "$state/osd$store"
    quietly timeout 120 ceph osd new "$store_id"
    quietly ceph-osd --id $store --mkfs --osd-uuid "$store_id"
    start ceph-osd --id $store
done
quietly ceph osd pool create names 4
quietly ceph osd pool create contents 16
quietly ceph fs new rig names contents
start ceph-mds --id only
is_serving() { [[ $(ceph mds stat) == *up:active* ]]; }
wait_for is_serving
# Sites run it both with the kernel's page cache and without, and the two have different faults.
start ceph-fuse --fuse_disable_pagecache=true "$state/client0"
start ceph-fuse "$state/client1"
for client in "$state"/client?; do
    wait_for mountpoint -q "$client"
done

RIG_CLIENTS=$state/client0:$state/client1 RIG_LOCKS=global "$@"
