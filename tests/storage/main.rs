//! The storage layer by itself. `.ci/storage.sh` repeats these tests on other file systems through `TMPDIR`.

mod local;
mod simulated;
mod striped;
