#!/usr/bin/env bash
# Writes a 3-D array with ghost cells through parallel HDF5 and through fcoll in turn, and prints the speeds.
#
#   benches/parallel_hdf5/compare.sh PREFIX [RANKS [MIB]]
#
# Run it from the repository root. PREFIX holds Open MPI and parallel HDF5, for example from
#   micromamba create -p PREFIX -c conda-forge openmpi=5 'hdf5=*=mpi_openmpi*'
set -euo pipefail

prefix=$(realpath "${1:?name the prefix that holds Open MPI and parallel HDF5}")
ranks=${2:-2} mib=${3:-256} repeats=5
mkdir -p target/tmp
baseline=$PWD/target/tmp/parallel_hdf5 file=$PWD/target/tmp/cube.h5
cc -O2 benches/parallel_hdf5/baseline.c -o "$baseline" \
    -I"$prefix/include" -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -lhdf5 -lmpi -lm
bench=(cargo bench --quiet --package fcoll --features hdf5,ndarray --bench formats)
"${bench[@]}" --no-run

parallel_hdf5() {
    "$prefix/bin/mpiexec" --allow-run-as-root --oversubscribe -n "$ranks" --mca pml ob1 --mca btl self,sm "$@" \
        "$baseline" "$file" "$mib" "$repeats" "$split"
}

echo "MiB/s, median of $repeats. The split is the axis that is cut the most; the ratio is to the faster peer."
printf '%-6s%8s%8s%8s%8s\n' split OMPIO ROMIO fcoll ratio
for split in last first last first; do
    ompio=$(parallel_hdf5 --mca io ompio)
    romio=$(parallel_hdf5 --mca io ^ompio)
    fcoll=$("${bench[@]}" -- hdf5 --ranks "$ranks" --size "${mib}M" --repeats "$repeats" --split "$split" --file "$file")
    awk '{ printf "%-6s%8d%8d%8d%7.1fx\n", $1, $2, $3, $4, $4 / ($2 > $3 ? $2 : $3) }' <<<"$split $ompio $romio $fcoll"
done
