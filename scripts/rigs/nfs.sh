#!/bin/bash
# nfs.sh COMMAND...: runs a command on a machine that has two clients of a real kernel NFS server.
#
# The machine is User-Mode Linux. It sees this one's files read-only, and has one slow core, so it shows what is right
# and not what is fast. Each client has a network namespace and a name of its own, so the server tells them apart.
# The command gets the variables that on-client.sh describes. Needs root on Debian.
#
#   NFS_VERSION   3, 4.0, 4.1 or 4.2 (the default). With 3, locks hold only within a client.
#   NFS_OPTIONS   more mount options, such as local_lock=all
#   NFS_SECONDS   the time limit, 600 by default
set -euo pipefail
script=$(realpath "$0")

boot() {
    source "$(dirname "$script")/../../.ci/lib.sh"
    need_debian user-mode-linux nfs-kernel-server rpcbind busybox kmod iproute2 e2fsprogs
    # Not in /tmp, which the guest covers with one of its own.
    state=$(mktemp -d /var/tmp/fcoll-rig-nfs.XXXXXX)
    trap 'rm -rf "$state"' EXIT
    truncate --size 8G "$state/server.img"
    mkfs.ext4 -q "$state/server.img"
    mkdir "$state/lib" "$state/outbox"
    ln -s /usr/lib/uml/modules "$state/lib/modules"
    export -p >"$state/environment"
    printf 'cd %q && %s\n' "$PWD" "${*@Q}" >"$state/command"
    printf '#!/bin/bash\nexec %q --as-init %q\n' "$script" "$state" >"$state/init"
    chmod +x "$state/init"

    # The guest's kernel ends by signalling its whole process group, so it gets a session of its own.
    touch "$state/outbox/output"
    setsid --wait timeout --kill-after 5 "${NFS_SECONDS:-600}" linux.uml mem=2G quiet con=null con0=null,fd:1 \
        uml_dir="$state" ubd0="$state/server.img" root=/dev/root rootfstype=hostfs rootflags=/ ro init="$state/init" \
        </dev/null >"$state/console" 2>&1 &
    tail --pid $! --sleep-interval 0.2 --lines +1 --follow "$state/outbox/output"
    if [[ ! -s $state/outbox/status ]]; then
        echo "the guest failed or ran out of time; its console said:" >&2
        tail --lines 20 "$state/console" >&2
        exit 124
    fi
    exit "$(<"$state/outbox/status")"
}

mount_system() {
    mount -t proc proc /proc
    mount -t sysfs sysfs /sys
    mountpoint -q /dev || mount -t devtmpfs devtmpfs /dev
    ln -s /proc/self/fd /dev/fd
    mkdir -p /dev/pts /dev/shm
    mount -t devpts devpts /dev/pts
    local scratch
    for scratch in /dev/shm /mnt /run /tmp /var/lib/nfs; do
        mount -t tmpfs tmpfs $scratch
    done
    mkdir /mnt/outbox
    busybox mount -t hostfs -o "$state/outbox" hostfs /mnt/outbox
    modprobe --dirname "$state" --all nfsd nfsv3 nfsv4 veth
    hostname localhost
    ip link set lo up
}

start_server() {
    mkdir /mnt/server /var/lib/nfs/v4recovery
    touch /var/lib/nfs/etab /var/lib/nfs/rmtab
    mount -o nobarrier /dev/ubda /mnt/server
    chmod 1777 /mnt/server
    mount -t nfsd nfsd /proc/fs/nfsd
    # The server never crashes, so it need not wait for its disk.
    exportfs -i -o rw,async,fsid=0,no_root_squash,no_subtree_check '*:/mnt/server'
    [[ $version != 3 ]] || rpcbind
    local only=(--no-nfs-version 3)
    [[ $version != 3 ]] || only=()
    rpc.mountd --port 20048 "${only[@]}"
    rpc.nfsd --grace-time 10 "${only[@]}" 4
    # No client has locks from an earlier boot to reclaim.
    echo Y >/proc/fs/nfsd/v4_end_grace
}

# start_client NUMBER
start_client() {
    local name=client$1 server_address=10.78.$1.1 address=10.78.$1.2
    ip netns add "$name"
    ip link add "to-$name" up type veth peer name uplink netns "$name"
    ip address add "$server_address/24" dev "to-$name"
    ip -netns "$name" address add "$address/24" dev uplink
    ip -netns "$name" link set uplink up

    local export=/ options=vers=$version,addr=$server_address,clientaddr=$address
    if [[ $version == 3 ]]; then
        export=/mnt/server options=vers=3,addr=$server_address,proto=tcp,port=2049,mountproto=tcp,mountport=20048,nolock
    fi
    mkdir "/mnt/$name"
    # shellcheck disable=SC2016 # the inner shell expands them
    nsenter --net="/run/netns/$name" unshare --uts sh -c 'hostname "$0" && exec "$@"' "$name" \
        busybox mount -i -t nfs -o "$options${NFS_OPTIONS:+,$NFS_OPTIONS}" "$server_address:$export" "/mnt/$name"
}

as_init() {
    PATH=$PATH:/usr/sbin:/sbin
    version=${NFS_VERSION:-4.2}
    mount_system
    start_server
    start_client 0
    start_client 1
    export RIG_CLIENTS=/mnt/client0:/mnt/client1 RIG_SERVER=/mnt/server RIG_LOCKS=global TMPDIR=/tmp
    [[ $version != 3 && ${NFS_OPTIONS:-} != *local_lock=all* ]] || RIG_LOCKS=local
    local status=0
    bash "$state/command" >>/mnt/outbox/output 2>&1 || status=$?
    echo $status >/mnt/outbox/status
    sync /mnt/outbox/output /mnt/outbox/status
}

case ${1:-} in
"") sed -n '2,/^set/s/^# \?//p' "$script" && exit 2 ;;
--as-init)
    state=$2
    trap 'busybox poweroff -f' EXIT
    # shellcheck disable=SC1091 # written by `boot`
    source "$state/environment"
    as_init
    ;;
*) boot "$@" ;;
esac
