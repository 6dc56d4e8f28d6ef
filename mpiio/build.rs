//! Compiles the C file that reads `mpi.h`'s macros, and finds out which optional calls this MPI declares.

const MACROS: &str = "src/host/macros.c";

/// Each `cfg`, with a function whose declaration switches it on.
const OPTIONAL: [(&str, &str); 2] = [("large_counts", "MPI_File_write_c"), ("integer_handles", "MPI_File_toint")];

fn main() {
    let mpi = build_probe_mpi::probe().unwrap_or_else(|errors| panic!("cannot find an MPI: {errors:?}"));
    let mut build = cc::Build::new();
    build.file(MACROS).includes(&mpi.include_paths);
    if let Some(mpicc) = &mpi.mpicc {
        build.compiler(mpicc);
    }
    build.compile("fcoll_macros");
    println!("cargo:rerun-if-changed={MACROS}");

    let declarations = String::from_utf8_lossy(&build.expand()).into_owned();
    for (cfg, function) in OPTIONAL {
        println!("cargo:rustc-check-cfg=cfg({cfg})");
        if declarations.contains(function) {
            println!("cargo:rustc-cfg={cfg}");
        }
    }

    // Preloaded into Python, this library is the first to ask for libmpi, and must find the one it was built for.
    for directory in &mpi.lib_paths {
        println!("cargo:rustc-link-arg-cdylib=-Wl,-rpath,{}", directory.display());
    }
}
