#!/bin/bash
# The engine's tests that need gigabytes of disk, or the process to themselves.
set -euo pipefail

cargo test --test engine -- --ignored --test-threads 1
