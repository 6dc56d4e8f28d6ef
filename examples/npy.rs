//! All ranks write their blocks of one `.npy` file: `cargo run --example npy -- field.npy 8`.

mod field;

use clap::Parser;
use fcoll::formats::npy::{Header, NpyFile};
use fcoll::{Grid, Hyperslab, Result};
use field::{Arguments, SHAPE};

fn main() -> Result<()> {
    let Arguments { path, ranks } = Arguments::parse();
    fcoll::run(ranks.get(), |comm| -> Result<_> {
        let block = Grid::balanced(comm.size(), 3).block(comm.rank(), &SHAPE);
        let values = field::values(&block.start, &block.shape);

        let mut file = NpyFile::create(&comm, &path, &Header::new("<f8", &SHAPE)?)?;
        file.write_all(&Hyperslab::block(&block.start, &block.shape), &values)?;
        file.close()?;

        if comm.rank() == 0 {
            println!("wrote {SHAPE:?} to {}; read it with numpy.load", path.display());
        }
        Ok(())
    })?;
    Ok(())
}
