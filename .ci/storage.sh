#!/bin/bash
# Storage on real file systems: ext4, XFS and tmpfs, with room and full, and for a user with a tight memlock limit.
# Needs root, loop devices and io_uring.
set -euo pipefail
source .ci/lib.sh
need_debian e2fsprogs xfsprogs jq

# The mounts live in a namespace of this script's own, so they and their loop devices end with it.
[[ ${1:-} == --in-namespace ]] || exec unshare --mount bash "$0" --in-namespace

scratch=$(mktemp -d /var/tmp/fcoll-storage.XXXXXX)
trap 'umount --quiet "$scratch/mount" || true; rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
mkdir "$scratch/mount"

# Copied, because the other user may not be allowed into the build directory.
cargo build --features tokio-uring --test storage --test faults --test neighbours --example tokio_uring \
    --message-format json-render-diagnostics |
    jq -r 'select(.executable) | .target.name, .executable' |
    while read -r name && read -r executable; do install "$executable" "$scratch/$name"; done

mount_fresh() {
    if [[ $1 == tmpfs ]]; then
        mount -t tmpfs -o size=320M tmpfs "$scratch/mount"
    else
        rm -f "$scratch/image"
        truncate -s 320M "$scratch/image"
        "mkfs.$1" -q "${@:2}" "$scratch/image"
        mount -o loop "$scratch/image" "$scratch/mount"
    fi
    chmod 1777 "$scratch/mount"
}

as_limited_user() {
    prlimit --memlock=65536 setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"
}

export TMPDIR=$scratch/mount FCOLL_TEST_DIRECTORY=$scratch/mount FCOLL_TEST_ROUNDS=${FCOLL_TEST_ROUNDS:-24}
for file_system in "ext4 -b 4096 -m 0" "ext4 -b 1024 -m 0" xfs tmpfs; do
    echo "== $file_system"
    # shellcheck disable=SC2086 # the options are separate words
    mount_fresh $file_system
    as_limited_user "$scratch/faults" --quiet --ignored --test-threads 1 limits::
    "$scratch/tokio_uring" "$TMPDIR/words.dat"
    "$scratch/storage" --quiet --include-ignored local::
    "$scratch/faults" --quiet --test-threads 1 --include-ignored neighbours:: refused_ring:: unaligned sparse more_pieces
    case $file_system in
        xfs) "$scratch/neighbours" --quiet --test-threads 1 --include-ignored ;;
        ext4*) "$scratch/neighbours" --quiet --test-threads 1 races:: ;;
    esac
    umount "$scratch/mount"
done
