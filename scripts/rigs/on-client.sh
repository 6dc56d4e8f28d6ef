#!/bin/bash
# on-client.sh COMMAND...: under a rig and `mpiexec` or `fcoll run`, runs one rank on the rig's clients in turn.
#
# A rig sets RIG_CLIENTS to its clients' mounts, with colons between them; RIG_SERVER to the server's own copy, if
# there is one; and RIG_LOCKS to `global` or `local`. The rank gets its client's host name, and finds its client's mount
# at the first client's path, as the nodes of a cluster all do. It keeps its working directory's path.
set -euo pipefail

IFS=: read -ra clients <<<"$RIG_CLIENTS"
rank=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$FCOLL_RANK}}
number=$((rank % ${#clients[@]}))
# shellcheck disable=SC2016 # the inner shell expands them
exec unshare --uts --mount sh -ec 'hostname "$0"; mount --bind "$1" "$2"; cd "$3"; shift 3; exec "$@"' \
    "client$number" "${clients[number]}" "${clients[0]}" "$PWD" "$@"
