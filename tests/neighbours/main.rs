//! What else happens to a local file while fcoll uses it: other writers, truncation, and a disk that is nearly full.
//!
//! `FCOLL_TEST_DIRECTORY` names the file system to use, and `FCOLL_TEST_ROUNDS` how often each race runs.
#![cfg(target_os = "linux")]

mod place;
mod races;
mod space;
