//! `fcoll mpiio build`: builds the MPI-IO library for one MPI, installs it, and says how to run with it.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;

const PACKAGE: &str = "fcoll-mpiio";
const LIBRARY: &str = "libfcoll_mpiio.so";
/// On a Cray, these name the MPI in place of a compiler wrapper.
const PKG_CONFIG_VARIABLES: [&str; 2] = ["MPI_PKG_CONFIG", "CRAY_MPICH_DIR"];

/// The arguments of `fcoll mpiio`.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Build and install libfcoll_mpiio.so for an MPI, and print the line to run with. Needs Cargo and libclang.
    Build(Build),
}

#[derive(clap::Args)]
struct Build {
    /// The MPI's C compiler [default: $MPICC, or mpicc]
    #[arg(long, value_name = "PROGRAM")]
    mpicc: Option<OsString>,
    /// Where to put the library; all nodes must see it [default: a directory for this MPI in ~/.local/share/fcoll]
    #[arg(long, value_name = "DIRECTORY")]
    to: Option<PathBuf>,
    /// A checkout of fcoll [default: the one that this command was built in, or else the registry's package]
    #[arg(long, value_name = "DIRECTORY")]
    source: Option<PathBuf>,
    /// Build without optimisation
    #[arg(long)]
    debug: bool,
}

/// Runs the command.
pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let Action::Build(build) = &args.action;
    ensure!(cfg!(target_os = "linux"), "the MPI-IO library needs Linux");
    let mpicc = build.mpicc.clone().or_else(|| env::var_os("MPICC")).unwrap_or_else(|| "mpicc".into());
    let mpi_name = name_of_mpi(&mpicc, build.mpicc.is_some())?;
    let directory = match &build.to {
        Some(directory) => std::path::absolute(directory).context("cannot use the directory of --to")?,
        None => data_directory()?.join("fcoll").join(mpi_name),
    };
    let installed = directory.join(LIBRARY);
    let shown = installed.to_str().filter(|path| !path.contains(|character| " \t\n:$`\"\\!".contains(character)));
    let shown = shown.with_context(|| {
        format!("LD_PRELOAD cannot name {installed:?}; give --to a path without spaces, colons or the shell's quotes")
    })?;
    fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;

    let scratch = tempfile::tempdir().context("cannot create a directory to build in")?;
    let built = compile(build, &mpicc, scratch.path())?;
    install(&built, &installed).with_context(|| format!("cannot install {shown}"))?;
    eprintln!("Installed {shown}. Run your programs like this:");
    // A profiler such as Darshan sees a call only if it is loaded before the library that serves it.
    println!("mpiexec -n 4 env LD_PRELOAD=\"${{LD_PRELOAD:+$LD_PRELOAD:}}{shown}\" ./program");
    Ok(ExitCode::SUCCESS)
}

/// A name that differs between MPIs, although their compilers are all called `mpicc`.
fn name_of_mpi(mpicc: &OsString, is_insisted_on: bool) -> anyhow::Result<String> {
    let mut hasher = DefaultHasher::new();
    match PKG_CONFIG_VARIABLES.iter().find_map(env::var_os).filter(|_| !is_insisted_on) {
        Some(package) => package.hash(&mut hasher),
        None => {
            let advice = || format!("cannot run `{} -show`; name your MPI's C compiler with --mpicc", mpicc.display());
            let shown = Command::new(mpicc).arg("-show").output().with_context(advice)?;
            ensure!(shown.status.success(), advice());
            shown.stdout.hash(&mut hasher);
        }
    }
    Ok(format!("mpiio-{:08x}", hasher.finish() as u32))
}

fn data_directory() -> anyhow::Result<PathBuf> {
    let chosen = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let usual = || env::home_dir().map(|home| home.join(".local/share"));
    chosen.or_else(usual).context("there is no home directory; say with --to where the library goes")
}

/// What Cargo says of each thing that it has built.
#[derive(Deserialize)]
struct CargoMessage {
    #[serde(default)]
    filenames: Vec<PathBuf>,
}

/// Returns the path of the library.
fn compile(build: &Build, mpicc: &OsString, scratch: &Path) -> anyhow::Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--package", PACKAGE, "--message-format", "json-render-diagnostics"]);
    cargo.arg("--manifest-path").arg(manifest(build.source.as_deref(), scratch)?);
    cargo.env("MPICC", mpicc);
    if !build.debug {
        // Optimising the library as one unit makes short calls up to a tenth faster.
        cargo.args([
            "--release",
            "--config",
            "profile.release.lto=true",
            "--config",
            "profile.release.codegen-units=1",
        ]);
    }
    if build.mpicc.is_some() {
        for variable in PKG_CONFIG_VARIABLES {
            cargo.env_remove(variable);
        }
    }
    if env::var_os("CARGO_TARGET_DIR").is_none() {
        cargo.arg("--target-dir").arg(scratch.join("target"));
    }
    let output =
        cargo.stderr(Stdio::inherit()).output().context("cannot run cargo; install Rust to build the library")?;
    if !output.status.success() {
        bail!("the build failed. It needs the MPI's headers and libclang (Debian's libclang-dev), and fcoll's source");
    }
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<CargoMessage>();
    let mut files = messages.flatten().flat_map(|message| message.filenames);
    let is_library = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // The library of a dependency has a hash in its name.
        name.starts_with("libfcoll_mpiio") && name.ends_with(".so")
    };
    files.find(is_library).context("cargo built no library")
}

fn manifest(source: Option<&Path>, scratch: &Path) -> anyhow::Result<PathBuf> {
    let own_checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let in_checkout = source.unwrap_or(&own_checkout).join("mpiio/Cargo.toml");
    if in_checkout.is_file() {
        return Ok(in_checkout);
    }
    if let Some(source) = source {
        bail!("{} is not a checkout of fcoll: it has no mpiio/Cargo.toml", source.display());
    }
    // `cargo install` takes no libraries, but Cargo builds one for a package that depends on it.
    let version = env!("CARGO_PKG_VERSION");
    let text = format!(
        "[workspace]\n[package]\nname = \"fetch\"\nedition = \"2024\"\n[lib]\npath = \"lib.rs\"\n\
         [dependencies]\n{PACKAGE} = \"={version}\"\n"
    );
    fs::write(scratch.join("lib.rs"), "")?;
    fs::write(scratch.join("Cargo.toml"), text)?;
    Ok(scratch.join("Cargo.toml"))
}

/// Replaces the file by renaming, because running jobs have the old one mapped.
fn install(built: &Path, installed: &Path) -> anyhow::Result<()> {
    let draft = tempfile::NamedTempFile::new_in(installed.parent().context("it has no directory")?)?;
    fs::copy(built, &draft)?;
    draft.persist(installed)?;
    Ok(())
}
