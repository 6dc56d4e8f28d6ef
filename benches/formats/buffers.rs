//! A write and a read for each kind of buffer and each format.

use std::path::Path;

use fcoll::formats::hdf5::Hdf5File;
use fcoll::formats::npy::{Header, NpyFile};
use fcoll::{Communicator, Conversion, Datatype, Hyperslab, IndexMap, Order, Result, Sink, Source, field};
use ndarray::{ArrayView, ArrayViewMut, IxDyn};

use crate::Options;
use crate::cube::Cube;
use crate::timing::*;

#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
struct Particle {
    id: u32,
    position: [f64; 3],
    charge: f32,
}
fcoll::record!(Particle { id, position, charge });

struct Table<'a> {
    comm: &'a Communicator,
    options: &'a Options,
}

pub fn measure(options: &Options) -> Result<()> {
    println!("{:28}{:>11}{:>11}{:>11}{:>11}", "", "write ms", "MiB/s", "read ms", "MiB/s");
    fcoll::threads::run(options.ranks, |comm| {
        let table = Table { comm: &comm, options };
        let words = options.size as usize / 8 / comm.size();
        table.numbers(words)?;
        table.records(words / 4)?;
        table.formats()
    })?;
    Ok(())
}

impl Table<'_> {
    fn numbers(&self, words: usize) -> Result<()> {
        let data: Vec<f64> = (0..2 * words).map(|word| f64::from(word as f32)).collect();
        let (half, len) = (&data[..words], words as u64);
        self.buffer("slice", half, |from| from.into(), |to| to.into())?;
        for conversion in [Conversion::BigEndian, Conversion::F64AsF32] {
            let name = format!("slice, {conversion:?}");
            self.buffer(
                &name,
                half,
                |from| Source::from(from).converted(conversion),
                |to| Sink::from(to).converted(conversion),
            )?;
        }
        let (shape, evens) = ([2 * len], Hyperslab::new(&[0], &[2], &[len], &[1]));
        self.buffer(
            "hyperslab, every second",
            &data,
            |from| Source::hyperslab(from, &shape, &evens),
            |to| Sink::hyperslab(to, &shape, &evens),
        )?;

        let (side, edge) = (words.isqrt(), (words as f64).cbrt().round() as usize);
        for shape in [vec![side, side], vec![words / 3, 3], vec![3, words / 3], vec![edge, edge, words / edge / edge]] {
            self.buffer(
                &format!("transposed {shape:?}"),
                &data[..shape.iter().product()],
                |from| ArrayView::from_shape(IxDyn(&shape), from).unwrap().reversed_axes().into(),
                |to| ArrayViewMut::from_shape(IxDyn(&shape), to).unwrap().reversed_axes().into(),
            )?;
        }

        let big = Conversion::BigEndian;
        self.buffer(
            "transposed, BigEndian",
            &data[..side * side],
            |from| Source::from(from).transposed(&[side as u64; 2]).converted(big),
            |to| Sink::from(to).transposed(&[side as u64; 2]).converted(big),
        )?;

        if self.shows("index map, shuffled") {
            let mut indices: Vec<u64> = (0..len).collect();
            fastrand::Rng::with_seed(0).shuffle(&mut indices);
            let make = || IndexMap::new(indices.iter().copied().map(Some));
            let [sorting] = medians(self.options.repeats, || Ok([seconds(self.comm, || make().map(drop))?]))?;
            let map = make()?;
            self.buffer("index map, shuffled", half, |from| Source::mapped(from, &map), |to| Sink::mapped(to, &map))?;
            if self.comm.rank() == 0 {
                println!("  making the map: {:.1} ns an index", 1e9 * sorting / len as f64);
            }
        }
        Ok(())
    }

    fn records(&self, count: usize) -> Result<()> {
        let data: Vec<_> = (0..count as u32).map(|id| Particle { id, position: [id.into(); 3], charge: 1.0 }).collect();
        let (big, position, id) = (Conversion::BigEndian, field!(Particle, position), field!(Particle, id));
        self.buffer("records", &data, |from| from.into(), |to| to.into())?;
        self.buffer(
            "records, BigEndian",
            &data,
            |from| Source::from(from).converted(big),
            |to| Sink::from(to).converted(big),
        )?;
        self.buffer("field of 24 bytes", &data, |from| Source::field(from, position), |to| Sink::field(to, position))?;
        self.buffer("field of 4 bytes", &data, |from| Source::field(from, id), |to| Sink::field(to, id))
    }

    fn formats(&self) -> Result<()> {
        let (comm, cube) = (self.comm, Cube::new(self.comm, self.options));
        let (view, mut copy) = (cube.view(&Datatype::of::<f64>())?, cube.cells.clone());
        let write_raw = |path: &Path| write(comm, path, &view, cube.source());
        self.row("cube", cube.bytes(), write_raw, |path| read(comm, path, &view, cube.sink(&mut copy)))?;
        for (dtype, order) in [("<f8", Order::C), ("<f8", Order::Fortran), (">f8", Order::Fortran)] {
            let write = |path: &Path| {
                let mut file = NpyFile::create(comm, path, &Header::new(dtype, &cube.whole)?.with_order(order))?;
                file.write_all(&cube.block, cube.source())?;
                file.file().sync()?;
                file.close()
            };
            let read = |path: &Path| NpyFile::open(comm, path)?.read_all(&cube.block, cube.sink(&mut copy)).map(drop);
            self.row(&format!("cube, npy {dtype} {order:?}"), cube.bytes(), write, read)?;
        }
        let read = |path: &Path| {
            let mut file = Hdf5File::open(comm, path)?;
            file.read_all("field", &cube.block, cube.sink(&mut copy))?;
            file.close()
        };
        self.row("cube, HDF5", cube.bytes(), |path| cube.write_hdf5(comm, path), read)?;
        assert!(copy == cube.cells);
        Ok(())
    }

    /// Each rank has one stretch of the file.
    fn buffer<T: Clone + PartialEq>(
        &self,
        name: &str,
        data: &[T],
        source: impl Fn(&[T]) -> Source<'_>,
        sink: impl Fn(&mut [T]) -> Sink<'_>,
    ) -> Result<()> {
        if !self.shows(name) {
            return Ok(());
        }
        let (comm, own_bytes, mut copy) = (self.comm, source(data).stored_bytes()?, data.to_vec());
        let view = (own_bytes * comm.rank() as u64, Datatype::byte());
        let write = |path: &Path| write(comm, path, &view, source(data));
        self.row(name, own_bytes * comm.size() as u64, write, |path| read(comm, path, &view, sink(&mut copy)))?;
        assert!(copy == data, "{name}");
        Ok(())
    }

    fn row(
        &self,
        name: &str,
        bytes: u64,
        write: impl Fn(&Path) -> Result<()>,
        mut read: impl FnMut(&Path) -> Result<()>,
    ) -> Result<()> {
        if !self.shows(name) {
            return Ok(());
        }
        let (comm, path) = (self.comm, &self.options.file);
        let times = medians(self.options.repeats, || {
            Ok([seconds_to_create(comm, path, || write(path))?, seconds(comm, || read(path))?])
        })?;
        if comm.rank() == 0 {
            let [write, read] = times.map(|time| format!("{:11.3}{:11.0}", 1e3 * time, mib_per_second(bytes, time)));
            println!("{name:28}{write}{read}");
        }
        Ok(())
    }

    fn shows(&self, name: &str) -> bool {
        name.contains(&self.options.only)
    }
}
