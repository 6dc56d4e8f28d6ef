# Installers shared by the CI scripts. Source this file from the repository root.

# Installs those of the named Debian packages that are missing.
need_debian() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    if ((${#missing[@]})); then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -yqq --no-install-recommends "${missing[@]}" >/dev/null
    fi
}

# Installs the named PyPI packages into target/python and puts its `python` first on PATH.
need_python() {
    [[ -x target/python/bin/python ]] || python3 -m venv target/python
    target/python/bin/pip install -q --disable-pip-version-check "$@"
    PATH=$PWD/target/python/bin:$PATH
}

# Installs Debian's `openmpi` or `mpich`, and points cargo (with a target directory for each) and $MPIEXEC at it.
use_mpi() {
    need_debian libclang-dev "lib$1-dev" "${1/openmpi/openmpi-bin}"
    export MPICC=mpicc.$1 MPIEXEC=mpiexec.$1 CARGO_TARGET_DIR=target/$1
    # Allow root and more ranks than cores, and keep to shared memory.
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader UCX_TLS=self,sm
}
