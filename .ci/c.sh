#!/bin/bash
# The library for C and Fortran as its users get it: installed, then found through pkg-config and CMake.
set -euo pipefail
source .ci/lib.sh
need_debian gfortran cmake make pkg-config
make_scratch
checkout=$PWD

[[ -x target/cbindgen/bin/cbindgen ]] || cargo install --quiet --debug --locked --root target/cbindgen cbindgen@0.29.4
PATH=$PWD/target/cbindgen/bin:$PATH python3 c/generate.py --check

cargo test --quiet --package fcoll-c >/dev/null
cargo build --quiet --bin fcoll --example heat
cp target/debug/fcoll "$scratch"
cp target/debug/examples/heat "$scratch/heat-rust"
# The installed files must work from wherever they are moved.
FFLAGS="-O0 -std=f2018 -fcheck=bounds" c/install --debug "$scratch/first-place" >/dev/null
mv "$scratch/first-place" "$scratch/prefix"
export PKG_CONFIG_PATH=$scratch/prefix/lib/pkgconfig
read -ra with_c < <(pkg-config --cflags --libs fcoll)
read -ra with_fortran < <(pkg-config --cflags --libs fcoll-fortran)
build_stand_in_driver "$scratch"
tests=$checkout/c/tests examples=$checkout/c/examples
cd "$scratch"

# build_c COMPILER PROGRAM ARGUMENT...
build_c() {
    $1 -std=c11 -Wall -Wextra -Werror -ffp-contract=off -o "$2" "${@:3}" "${with_c[@]}" -lm -pthread
}

# in_directory DIRECTORY COMMAND...
in_directory() {
    mkdir -p "$1"
    (cd "$1" && timeout 120 "${@:2}")
}

echo "the calls, without MPI"
c++ -Wall -Wextra -Werror -fsyntax-only -x c++ prefix/include/fcoll.h
build_c cc calls-c "$tests/calls.c"
# An internal procedure that is passed as a callback runs on the stack.
gfortran -O2 -std=f2018 -Wl,-z,execstack -o calls-fortran "$tests/calls.f90" "${with_fortran[@]}"
for ranks in 1 3; do
    in_directory alone-$ranks ../fcoll run -n $ranks ../calls-c
    in_directory alone-$ranks ../fcoll run -n $ranks ../calls-fortran
done
build_c cc unclosed "$tests/unclosed.c"
if in_directory doomed ../unclosed doomed 2>said; then echo "a lost save left the exit code 0" >&2 && exit 1; fi
grep -q "still open failed" said
build_c cc gpu "$tests/gpu.c" -I"$checkout/tests/gpu" "$scratch/libcuda.so.1" -Wl,-rpath,"$scratch"
in_directory on-gpu ../fcoll run -n 2 ../gpu
cc -DLIBRARY -shared -fPIC -o libhomespun.so "$tests/other_mpi.c"
build_c cc other-mpi "$tests/other_mpi.c" -ldl
./other-mpi "$scratch/libhomespun.so"
build_c cc jobs "$checkout/c/bench/jobs.c" -O1
for job in plain compressed steps state; do
    ./fcoll run -n 2 ./jobs $job 4 write 1 job >/dev/null
done

cmake -S "$examples" -B cmake -DCMAKE_PREFIX_PATH="$scratch/prefix" >/dev/null
cmake --build cmake >/dev/null
# How each language's example starts, but for the number of ranks, which is @.
declare -A heat=([rust]="./heat-rust --ranks @" [c]="./fcoll run -n @ cmake/heat-c")
heat[fortran]="./fcoll run -n @ cmake/heat-fortran"
# .ci/python.sh leaves this behind.
python=${PYTHON:-$checkout/target/python-wheel/bin/python}
[[ -x $python ]] || (cd "$checkout" && bash .ci/python.sh)
heat[python]="./fcoll run -n @ $python $checkout/python/examples/heat.py"

# run_heat COMMAND RANKS STEPS DIRECTORY
run_heat() {
    timeout 120 ${1/@/$2} --steps "$3" --dir "$4" --size 50 --every 7
}

# resumes COMMAND RANKS DIRECTORY: goes on from a copy of step 20, and must end in the bytes of the unbroken run.
resumes() {
    rm -rf resumed
    cp -r "$3" resumed
    run_heat "$1" "$2" 40 resumed >said
    grep -q "resuming from step 20" said
    cmp {resumed,unbroken}/step-000000000040.safetensors
}

echo "each language resumes from what each has saved, on another number of ranks"
run_heat "${heat[c]}" 1 40 unbroken >/dev/null
for saver in "${!heat[@]}"; do
    run_heat "${heat[$saver]}" 2 20 by-$saver >/dev/null
    for restorer in "${!heat[@]}"; do
        resumes "${heat[$restorer]}" 3 by-$saver
    done
done
"$python" -c '
import fcoll, numpy
with fcoll.Dataset("alone-3/fortran.zarr") as written_by_fortran:
    cells = written_by_fortran["cells"][:]
assert cells.shape == (3, 5, 7) and cells[2, 1, 5] == 326, cells'

# under_mpi NAME COMPILER: the checks in C, with the MPI that $MPIEXEC starts.
under_mpi() {
    echo "under $1"
    build_c "$2" mpi-$1 -DWITH_MPI "$tests/mpi.c"
    in_directory under-$1 $MPIEXEC -n 3 ../mpi-$1
    build_c "$2" unclosed-$1 -DWITH_MPI "$tests/unclosed.c"
    in_directory under-$1 $MPIEXEC -n 3 ../unclosed-$1
    test -f under-$1/unclosed/step-000000000007.safetensors
    build_c "$2" heat-c-$1 -DWITH_MPI "$examples/heat.c"
    resumes "$MPIEXEC -n @ ./heat-c-$1" 3 by-fortran
}

for mpi in mpich openmpi; do
    use_mpi $mpi
    under_mpi $mpi $MPICC
    build_c $MPICC calls-$mpi -DWITH_MPI "$tests/calls.c"
    in_directory calls-under-$mpi $MPIEXEC -n 2 ../calls-$mpi
    mpifort.$mpi -DWITH_MPI -ffp-contract=off -o heat-fortran-$mpi "$examples/heat.F90" "${with_fortran[@]}"
    resumes "$MPIEXEC -n @ ./heat-fortran-$mpi" 3 by-c
done

# Debian has no MPI with the standard's binary interface.
mpich5=${MPICH5_PREFIX:-$checkout/target/mpich5}
[[ -x $mpich5/bin/mpicc_abi ]] || micromamba create -yq -p "$mpich5" -c conda-forge 'mpich=5' >/dev/null
LD_LIBRARY_PATH=$mpich5/lib MPICH_CC=cc MPIEXEC=$mpich5/bin/mpiexec under_mpi standard-abi "$mpich5/bin/mpicc_abi"
