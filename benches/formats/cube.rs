//! A 3-D array of linear indices, in blocks that have two layers of ghost cells in memory.

use std::path::Path;

use fcoll::formats::hdf5::{Hdf5File, contiguous, library};
use fcoll::{Block, Communicator, Conversion, Datatype, Grid, Hyperslab, Result, Sink, Source};

use crate::timing::*;
use crate::{Options, Split};

const GHOSTS: u64 = 2;

pub struct Cube {
    pub whole: [u64; 3],
    /// This rank's part of the whole.
    pub block: Hyperslab,
    padded: Vec<u64>,
    interior: Hyperslab,
    pub cells: Vec<f64>,
}

impl Cube {
    pub fn new(comm: &Communicator, options: &Options) -> Self {
        let side = ((options.size / 8) as f64).cbrt() as u64;
        let mut ways = Grid::balanced(comm.size(), 3).shape().to_vec();
        if options.split == Split::Last {
            ways.reverse();
        }
        let Block { start, shape } =
            Grid::new(&ways).expect("a grid reversed is a grid").block(comm.rank(), &[side; 3]);
        let padded: Vec<u64> = shape.iter().map(|len| len + 2 * GHOSTS).collect();
        let mut cells = vec![-1.0; padded.iter().product::<u64>() as usize];
        for (z, y) in (0..shape[0]).flat_map(|z| (0..shape[1]).map(move |y| (z, y))) {
            let row = &mut cells[(((z + GHOSTS) * padded[1] + y + GHOSTS) * padded[2] + GHOSTS) as usize..];
            let first = ((start[0] + z) * side + start[1] + y) * side + start[2];
            row.iter_mut().zip(first..first + shape[2]).for_each(|(cell, index)| *cell = index as f64);
        }
        let (block, interior) = (Hyperslab::block(&start, &shape), Hyperslab::block(&[GHOSTS; 3], &shape));
        Self { whole: [side; 3], block, padded, interior, cells }
    }

    pub fn bytes(&self) -> u64 {
        8 * self.whole.iter().product::<u64>()
    }

    pub fn source(&self) -> Source<'_> {
        Source::hyperslab(&self.cells, &self.padded, &self.interior)
    }

    pub fn sink<'a>(&self, cells: &'a mut [f64]) -> Sink<'a> {
        Sink::hyperslab(cells, &self.padded, &self.interior)
    }

    pub fn view(&self, element: &Datatype) -> Result<(u64, Datatype)> {
        Ok((0, self.block.datatype(element, &self.whole)?))
    }

    pub fn write_hdf5(&self, comm: &Communicator, path: &Path) -> Result<()> {
        let shape = self.whole.map(|len| len as usize);
        let mut file =
            Hdf5File::create(comm, path, |root| contiguous::<f64>(root).shape(shape).create("field").map(drop))?;
        file.write_all("field", &self.block, self.source())?;
        file.file().sync()?;
        file.close()
    }
}

pub fn swap(options: &Options) -> Result<()> {
    let results = fcoll::threads::run(options.ranks, |comm| -> Result<_> {
        let (cube, path) = (Cube::new(&comm, options), &options.file);
        let (view, mut copy) = (cube.view(&Datatype::of::<f64>())?, vec![-1.0; cube.cells.len()]);
        let times = medians(options.repeats, || {
            let big = Conversion::BigEndian;
            Ok([
                seconds_to_create(&comm, path, || write(&comm, path, &view, cube.source()))?,
                seconds(&comm, || read(&comm, path, &view, cube.sink(&mut copy)))?,
                seconds_to_create(&comm, path, || write(&comm, path, &view, cube.source().converted(big)))?,
                seconds(&comm, || read(&comm, path, &view, cube.sink(&mut copy).converted(big)))?,
            ])
        })?;
        assert!(copy == cube.cells);
        Ok((cube.bytes(), times))
    })?;
    let (bytes, [write, read, swapped_write, swapped_read]) = results[0];
    for (name, plain, swapped) in [("write", write, swapped_write), ("read", read, swapped_read)] {
        let ([before, after], cost) = ([plain, swapped].map(|it| mib_per_second(bytes, it)), swapped / plain - 1.0);
        println!("cube {name}: {before:.0} MiB/s, big-endian {after:.0} MiB/s: {:+.1}% time", 100.0 * cost);
    }
    Ok(())
}

pub fn hdf5(options: &Options) -> Result<()> {
    let speeds = fcoll::threads::run(options.ranks, |comm| -> Result<_> {
        let (cube, path) = (Cube::new(&comm, options), &options.file);
        let [time] =
            medians(options.repeats, || Ok([seconds_to_create(&comm, path, || cube.write_hdf5(&comm, path))?]))?;
        Ok(mib_per_second(cube.bytes(), time))
    })?;
    let stored = library::File::open(&options.file).and_then(|file| file.dataset("field")?.read_raw::<f64>());
    assert!(stored.expect("the library reads the file").into_iter().enumerate().all(|(i, value)| value == i as f64));
    println!("{:.0}", speeds[0]);
    Ok(())
}
