#!/bin/bash
# Checkpoints from outside: kill -9, the heat example across rank counts and transports, and Python's safetensors.
set -euo pipefail
source .ci/lib.sh
need_python safetensors numpy crc32c ml_dtypes

make_scratch

CHECKPOINT_KILLS=60 cargo test -q --test checkpoint kill:: -- --nocapture

cargo build -q --example heat --bin fcoll
fcoll=target/debug/fcoll
heat=(target/debug/examples/heat --size 101 --every 50)
last=step-000000000200.safetensors

# Runs a command, and requires a line of its output to contain the first argument.
says() {
    "${@:2}" >"$scratch/output"
    grep -qF "$1" "$scratch/output" || { cat "$scratch/output"; echo "expected: $1"; return 1; }
}

says "checksums verified" "${heat[@]}" --ranks 1 --steps 200 --dir "$scratch/unbroken"
says "4 ranks (threads)" "${heat[@]}" --ranks 4 --steps 120 --dir "$scratch/threads"
says "resuming from step 120" "${heat[@]}" --ranks 3 --steps 200 --dir "$scratch/threads"
says "4 ranks (processes)" "$fcoll" run -n 4 "${heat[@]}" --steps 120 --dir "$scratch/processes"
says "resuming from step 120" "$fcoll" run -n 3 "${heat[@]}" --steps 200 --dir "$scratch/processes"

# A torn newest checkpoint costs only the steps since the one before.
cp -r "$scratch/unbroken" "$scratch/torn"
truncate -s 50000 "$scratch/torn/$last"
says "passing over step 200" "${heat[@]}" --ranks 2 --steps 200 --dir "$scratch/torn"

for run in threads processes torn; do
    cmp "$scratch/unbroken/$last" "$scratch/$run/$last"
    says "$last: intact" "$fcoll" verify "$scratch/$run"
done

python .ci/read_checkpoints.py fixtures/checkpoint-v1.safetensors "$scratch/unbroken/$last"

# What Python writes restores, but a checkpoint that it saved again has lost its checksums.
python .ci/foreign_checkpoints.py fixtures/checkpoint-v1.safetensors "$scratch"
FOREIGN_CHECKPOINTS=$scratch cargo test -q --test checkpoint foreign:: -- --ignored
exits_with() { "${@:2}" && return 1 || [[ $? == "$1" ]]; }
says "has no checksums" exits_with 2 "$fcoll" verify "$scratch/model.safetensors"
says "DAMAGED" exits_with 1 "$fcoll" verify "$scratch/resaved.safetensors"
