//! All ranks fill one HDF5 dataset: `cargo run --features hdf5 --example hdf5 -- field.h5 8`.

mod field;

use clap::Parser;
use fcoll::formats::hdf5::{Hdf5File, contiguous};
use fcoll::{Grid, Hyperslab, Result};
use field::{Arguments, SHAPE};

fn main() -> Result<()> {
    let Arguments { path, ranks } = Arguments::parse();
    fcoll::run(ranks.get(), |comm| -> Result<_> {
        let block = Grid::balanced(comm.size(), 3).block(comm.rank(), &SHAPE);
        let values = field::values(&block.start, &block.shape);

        let mut file = Hdf5File::create(&comm, &path, |root| {
            let dataset = contiguous::<f64>(root).shape(SHAPE.map(|len| len as usize)).create("field")?;
            dataset.new_attr::<u64>().create("ranks")?.write_scalar(&(comm.size() as u64))
        })?;
        file.write_all("field", &Hyperslab::block(&block.start, &block.shape), &values)?;
        file.close()?;

        if comm.rank() == 0 {
            println!("wrote {SHAPE:?} to the dataset 'field' of {}", path.display());
        }
        Ok(())
    })?;
    Ok(())
}
