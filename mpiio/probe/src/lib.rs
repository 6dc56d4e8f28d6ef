//! Stands in for the crate of this name, through `[patch]` in the workspace's manifest.
//!
//! The original reads `MPICC` without telling Cargo, so `mpi-sys` keeps one MPI's bindings after `MPICC` names another.
//! The MPIs disagree even on the size of a handle: such a build links, and then crashes.

use std::env;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

/// How to compile and link against an MPI.
#[derive(Clone, Debug)]
pub struct Library {
    /// The compiler wrapper, unless pkg-config found the library.
    pub mpicc: Option<String>,
    /// The libraries to link.
    pub libs: Vec<String>,
    /// Where they are.
    pub lib_paths: Vec<PathBuf>,
    /// Where `mpi.h` is.
    pub include_paths: Vec<PathBuf>,
    /// The version, if pkg-config gave one.
    pub version: String,
}

/// Finds the MPI that `MPI_PKG_CONFIG` names or else `MPICC`, which defaults to `mpicc`. Call it from a build script.
pub fn probe() -> Result<Library, Vec<Box<dyn Error>>> {
    let found = match watched("MPI_PKG_CONFIG") {
        Some(package) => ask_pkg_config(&package),
        None => ask_wrapper(watched("MPICC").unwrap_or_else(|| "mpicc".into())),
    };
    let library = found.map_err(|error| vec![error])?;
    for header in library.include_paths.iter().map(|directory| directory.join("mpi.h")).filter(|path| path.exists()) {
        println!("cargo:rerun-if-changed={}", header.display());
    }
    Ok(library)
}

fn watched(variable: &str) -> Option<String> {
    println!("cargo:rerun-if-env-changed={variable}");
    env::var(variable).ok()
}

fn ask_pkg_config(package: &str) -> Result<Library, Box<dyn Error>> {
    let found = pkg_config::Config::new().cargo_metadata(false).probe(package)?;
    let pkg_config::Library { libs, link_paths, include_paths, version, .. } = found;
    Ok(Library { mpicc: None, libs, lib_paths: link_paths, include_paths, version })
}

fn ask_wrapper(mpicc: String) -> Result<Library, Box<dyn Error>> {
    if mpicc == "mpicc" {
        // Every MPI has a wrapper of this name: `module load` switches between them by the search path alone.
        watched("PATH");
    }
    let output = Command::new(&mpicc).arg("-show").output();
    let output = output.map_err(|error| format!("cannot run {mpicc}: {error}; set MPICC to your MPI's C compiler"))?;
    if !output.status.success() {
        return Err(format!("`{mpicc} -show` failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    let words = shell_words::split(&String::from_utf8(output.stdout)?)?;
    let values = |flag: &'static str| words.iter().filter_map(move |word| word.strip_prefix(flag));
    Ok(Library {
        libs: values("-l").map(String::from).collect(),
        lib_paths: values("-L").map(PathBuf::from).collect(),
        include_paths: values("-I").map(PathBuf::from).collect(),
        version: "unknown".into(),
        mpicc: Some(mpicc),
    })
}
