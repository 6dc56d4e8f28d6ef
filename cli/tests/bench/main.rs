//! `fcoll bench` and `fcoll info`, run as users run them.

mod files;
mod info;
mod jobs;
mod maps;
mod patterns;
mod reports;
mod simulated;
mod workloads;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

/// An empty directory to run the command in.
struct Place(tempfile::TempDir);

impl Place {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    fn fcoll(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fcoll"));
        command.current_dir(&self.0).env_clear().args(line.split_whitespace());
        command
    }

    fn bench(&self, flags: &str) -> Command {
        self.fcoll(&format!("bench --no-settle --no-sync {flags}"))
    }

    /// The JSON of a run that must be right.
    #[track_caller]
    fn report(&self, flags: &str) -> Value {
        let report = json(self.bench(flags).arg("--json"));
        assert_eq!(report["correct"], true, "{flags}");
        report
    }

    /// The file that a run leaves.
    #[track_caller]
    fn written(&self, flags: &str) -> Vec<u8> {
        self.report(&format!("{flags} --file out --force --keep"));
        self.read("out")
    }

    #[track_caller]
    fn refuses(&self, flags: &str, cause: &str) {
        let Output { status, stderr, .. } = self.bench(flags).output().unwrap();
        let message = String::from_utf8_lossy(&stderr);
        assert!(matches!(status.code(), Some(1 | 2)) && message.contains(cause), "{flags}: {status}: {message}");
    }
}

#[track_caller]
fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn json(command: &mut Command) -> Value {
    serde_json::from_str(stdout(command).lines().last().unwrap()).unwrap()
}

/// The documented contents of a file of `len` bytes, of which the `named` ones were written.
fn expected(len: u64, named: impl Fn(u64) -> bool) -> Vec<u8> {
    let byte = |offset: u64| ((offset / 8 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (offset % 8 * 8)) as u8;
    (0..len).map(|offset| if named(offset) { byte(offset) } else { 0 }).collect()
}
