//! Files exchanged with real numpy and h5py. `.ci/formats.sh` installs those and runs these tests.

use std::fmt::Debug;
use std::path::Path;
use std::process::Command;

use fcoll::formats::npy::{Header, NpyFile};
use fcoll::{Communicator, Element, Hyperslab, Order, Report, Result, Sink};

use crate::support::*;

const SHAPE: [u64; 3] = [5, 6, 7];
const CODES: [&str; 4] = ["f8", "f4", "i2", "u1"];

fn python(function: &str, directory: &Path) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/python/peer.py");
    assert!(Command::new("python").arg(script).arg(function).arg(directory).status().unwrap().success());
}

trait Read: FnOnce(&Hyperslab, Sink<'_>) -> Result<Report> {}
impl<F: FnOnce(&Hyperslab, Sink<'_>) -> Result<Report>> Read for F {}

fn expect<T: Element + Default + PartialEq + Debug>(slab: &Hyperslab, expected: &[T], read: impl Read) -> Result<()> {
    let mut values = vec![T::default(); expected.len()];
    read(slab, Sink::from(&mut values))?;
    assert_eq!(values, expected);
    Ok(())
}

/// Reads this rank's block of an array of linear indices whose numbers have the numpy type `code`.
fn expect_cube(comm: &Communicator, code: &str, read: impl Read) -> Result<()> {
    let (slab, indices) = own_block(comm, &SHAPE);
    let indices = indices.into_iter();
    match code {
        "f8" => expect(&slab, &Vec::from_iter(indices), read),
        "f4" => expect(&slab, &Vec::from_iter(indices.map(|index| index as f32)), read),
        "i2" => expect(&slab, &Vec::from_iter(indices.map(|index| index as i16)), read),
        "u1" => expect(&slab, &Vec::from_iter(indices.map(|index| index as u8)), read),
        _ => expect(&slab, &Vec::from_iter(indices.map(|index| [index, -index])), read),
    }
}

/// Two of the six particles, for each of three ranks.
fn own_particles(comm: &Communicator) -> (Hyperslab, [Particle; 2]) {
    let first = 2 * comm.rank() as u32;
    (Hyperslab::block(&[first.into()], &[2]), [particle(first), particle(first + 1)])
}

#[test]
#[ignore = "needs numpy and h5py"]
fn fcoll_reads_what_numpy_saves() {
    let directory = tempfile::tempdir().unwrap();
    python("write_npy", directory.path());
    let open = |comm: &Communicator, name: &str| NpyFile::open(comm, directory.path().join(name));
    run(3, |comm| {
        for code in CODES {
            for kind in ["little-C", "little-F", "big-C", "big-F"] {
                for version in 1..=3 {
                    let mut file = open(comm, &format!("{code}-{kind}-{version}.npy"))?;
                    expect_cube(comm, code, |slab: &_, sink: Sink<'_>| file.read_all(slab, sink))?;
                }
            }
        }
        expect_cube(comm, "c16", |slab: &_, sink: Sink<'_>| open(comm, "complex.npy")?.read_all(slab, sink))?;
        let (slab, particles) = own_particles(comm);
        for name in ["packed.npy", "aligned.npy", "latin1.npy", "utf8.npy"] {
            expect(&slab, &particles, |slab: &_, sink: Sink<'_>| open(comm, name)?.read_all(slab, sink))?;
        }
        expect(&Hyperslab::all(&[]), &[42i64], |slab: &_, sink: Sink<'_>| {
            open(comm, "scalar.npy")?.read_all(slab, sink)
        })?;
        open(comm, "empty.npy")?.read_all(&Hyperslab::all(&[0, 3]), &mut [0.0; 0])
    });
    assert_mentions(&verdict(2, |comm| open(comm, "objects.npy")), "pickle");
    assert_mentions(&verdict(2, |comm| open(comm, "archive.npz")), ".npz");
}

#[test]
#[ignore = "needs numpy and h5py"]
fn numpy_loads_what_fcoll_writes() {
    let directory = tempfile::tempdir().unwrap();
    run(3, |comm| {
        let create = |name: &str, header| NpyFile::create(comm, directory.path().join(name), &header);
        let (slab, values) = own_block(comm, &SHAPE);
        for (endian, mark) in [("little", '<'), ("big", '>')] {
            for (letter, order) in [('C', Order::C), ('F', Order::Fortran)] {
                for code in ["f8", "f4"] {
                    let header = Header::new(&format!("{mark}{code}"), &SHAPE)?.with_order(order);
                    create(&format!("{code}-{endian}-{letter}.npy"), header)?.write_all(&slab, &values)?;
                }
            }
        }
        let (slab, particles) = own_particles(comm);
        let header = Header::new("[('номер', '>u4'), ('position', '>f8', (3,))]", &[6])?;
        create("particles.npy", header)?.write_all(&slab, &particles)?;
        // Too long a header for version 1.
        let fields: String = (0..5000).map(|number| format!("('f{number}', '<i2'),")).collect();
        create("wide.npy", Header::new(&format!("[{fields}]"), &[1])?)?.close()
    });
    python("check_npy", directory.path());
}

#[test]
#[cfg(feature = "hdf5")]
#[ignore = "needs numpy and h5py"]
fn fcoll_reads_and_updates_what_h5py_writes() {
    use fcoll::formats::hdf5::{Hdf5File, contiguous};

    let directory = tempfile::tempdir().unwrap();
    python("write_hdf5", directory.path());
    for path in ["old.h5", "latest.h5", "user-block.h5"].map(|name| directory.path().join(name)) {
        run(3, |comm| {
            let read = |name: &str| {
                let (mut file, name) = (Hdf5File::open(comm, &path).unwrap(), name.to_owned());
                move |slab: &Hyperslab, sink: Sink<'_>| file.read_all(&name, slab, sink)
            };
            for code in CODES {
                expect_cube(comm, code, read(&format!("cubes/{code}-little")))?;
                expect_cube(comm, code, read(&format!("cubes/{code}-big")))?;
            }
            expect_cube(comm, "f8", read("soft"))?;
            expect_cube(comm, "c16", read("complex"))?;
            let (slab, particles) = own_particles(comm);
            expect(&slab, &particles, read("packed"))?;
            expect(&slab, &particles, read("aligned"))?;
            expect(&Hyperslab::all(&[3]), &[1u8, 0, 1], read("flags"))?;
            expect(&Hyperslab::all(&[2]), b"abc\0", read("names"))?;
            expect(&Hyperslab::all(&[]), &[2.5], read("scalar"))
        });
        let refused = [
            ("chunked", "is chunked"),
            ("compressed", "and compressed"),
            ("linked", "another file"),
            ("external", "external files"),
            ("virtual", "is virtual"),
            ("unwritten", "no space"),
            ("text", "cannot move"),
            ("mixed", "mixed byte orders"),
            ("twelve-bits", "unusual encoding"),
        ];
        for (name, words) in refused {
            assert_mentions(&verdict(2, |comm| Hdf5File::open(comm, &path)?.dataset(name)), words);
        }
    }
    run(3, |comm| {
        let add = |root: &fcoll::formats::hdf5::library::File| {
            contiguous::<f64>(root).shape([5, 6, 7]).create("added").map(drop)
        };
        let mut file = Hdf5File::update(comm, directory.path().join("user-block.h5"), add)?;
        let (slab, values) = own_block(comm, &SHAPE);
        file.write_all("added", &slab, &values)?;
        file.write_all("cubes/f4-big", &slab, &Vec::from_iter(values.iter().map(|value| -value)))?;
        file.close()
    });
    python("check_hdf5", directory.path());
}
