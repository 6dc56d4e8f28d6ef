//! `fcoll info`: this build, what the kernel and a file system support, and every hint.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use fcoll::storage::{Backend, Geometry, LocalStorage, OpenMode, Storage};
use fcoll::{HintEntry, Hints, format_size};
use rustix::process::{Resource, getrlimit};
use serde::Serialize;

use crate::output::stdout;

/// The arguments of `fcoll info`.
#[derive(clap::Args)]
pub struct Args {
    /// A file, or a directory on the file system to examine
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Info {
    version: &'static str,
    transports: Vec<&'static str>,
    kernel: String,
    /// Why io_uring cannot be used, if it cannot.
    io_uring_refusal: Option<String>,
    /// `None` is no limit.
    locked_memory_bytes: Option<u64>,
    path: String,
    file_system: Option<FileSystem>,
    /// Why the file system could not be examined.
    file_system_error: Option<String>,
    hints: Vec<Hint>,
}

#[derive(Serialize)]
struct FileSystem {
    #[serde(flatten)]
    geometry: Geometry,
    /// Whether blocks can be reserved; `None` for an existing file, which must not be changed to find out.
    preallocation: Option<bool>,
}

#[derive(Serialize)]
struct Hint {
    key: String,
    strategy: Option<&'static str>,
    value: String,
    default: String,
    source: String,
    help: &'static str,
}

/// Runs the command.
pub fn run(args: &Args) -> Result<ExitCode> {
    let is_directory =
        args.path.metadata().with_context(|| format!("cannot examine {}", args.path.display()))?.is_dir();
    // In a directory that cannot be written to, the rest is still worth having.
    let file_system = examine(&args.path, is_directory).map_err(|error| format!("{error:#}"));
    let uname = rustix::system::uname();
    let hint = |HintEntry { key, strategy, value, default, source, help, .. }| Hint {
        key,
        strategy,
        value,
        default,
        source: source.to_string(),
        help,
    };
    let info = Info {
        version: env!("CARGO_PKG_VERSION"),
        transports: ["threads", "processes"].into_iter().chain(cfg!(feature = "mpi").then_some("mpi")).collect(),
        kernel: [uname.sysname(), uname.release(), uname.machine()].map(|name| name.to_string_lossy()).join(" "),
        io_uring_refusal: Backend::IoUring.check().err().map(|error| error.to_string()),
        locked_memory_bytes: getrlimit(Resource::Memlock).current,
        path: args.path.display().to_string(),
        file_system_error: file_system.as_ref().err().cloned(),
        file_system: file_system.ok(),
        hints: Hints::new().resolve()?.entries().into_iter().map(hint).collect(),
    };
    let mut out = stdout();
    if args.json {
        writeln!(out, "{}", serde_json::to_string(&info)?)?;
    } else {
        info.write_support(&mut out)?;
        info.write_hints(&mut out)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Only a file has a geometry, so a directory is examined through one without a name.
fn examine(path: &Path, is_directory: bool) -> Result<FileSystem> {
    let storage = LocalStorage::default();
    if is_directory {
        let file = storage.adopt(tempfile::tempfile_in(path).context("cannot create a file there")?)?;
        Ok(FileSystem { geometry: file.geometry().clone(), preallocation: file.allocate(0..4096).ok() })
    } else {
        let file = storage.open(path, OpenMode::READ).context("cannot open it")?;
        Ok(FileSystem { geometry: file.geometry().clone(), preallocation: None })
    }
}

impl Info {
    fn write_support(&self, out: &mut impl Write) -> io::Result<()> {
        let mut row = |label: &str, text: &str| writeln!(out, "{label:<15}{text}");
        row("fcoll", self.version)?;
        row("transports", &self.transports.join(", "))?;
        row("kernel", &self.kernel)?;
        row("io_uring", self.io_uring_refusal.as_deref().unwrap_or("available"))?;
        row("locked memory", &self.locked_memory_bytes.map_or("no limit".to_owned(), format_size))?;
        row("path", &self.path)?;
        let Some(FileSystem { geometry, preallocation }) = &self.file_system else {
            return row("file system", &format!("unknown: {}", self.file_system_error.as_deref().unwrap_or_default()));
        };
        let place = if geometry.local { "local" } else { "not local" };
        row(
            "file system",
            &format!("{}, {place}, {} blocks", geometry.file_system, format_size(geometry.block_bytes)),
        )?;
        let usage = if geometry.direct_by_default { "on by default" } else { "off unless `direct` is set" };
        let direct = geometry.direct_alignment.map(|bytes| format!("aligned to {}, {usage}", format_size(bytes)));
        row("direct I/O", direct.as_deref().unwrap_or("not supported"))?;
        let stripes =
            geometry.stripes.map(|stripes| format!("{} on {} targets", format_size(stripes.bytes), stripes.count));
        row("stripes", stripes.as_deref().unwrap_or("none"))?;
        match preallocation {
            Some(works) => row("preallocation", if *works { "supported" } else { "not supported" }),
            None => Ok(()),
        }
    }

    fn write_hints(&self, out: &mut impl Write) -> io::Result<()> {
        let width = self.hints.iter().map(|hint| hint.key.len()).max().unwrap_or(0) + 2;
        for group in self.hints.chunk_by(|a, b| a.strategy == b.strategy) {
            let title = group[0].strategy.map_or("hints".to_owned(), |name| format!("strategy {name}"));
            writeln!(out, "\n{title:<width$}  {:<11} {:<11} source", "value", "default")?;
            for Hint { key, value, default, source, help, .. } in group {
                writeln!(out, "  {key:<width$}{value:<11} {default:<11} {source}\n      {help}")?;
            }
        }
        Ok(())
    }
}
