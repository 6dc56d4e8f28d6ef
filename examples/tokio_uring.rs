//! Awaits a collective write on a tokio-uring runtime, which stays free for other tasks meanwhile.
//!
//! ```sh
//! cargo run --features tokio-uring --example tokio_uring -- words.dat
//! ```

use std::path::Path;

use fcoll::storage::Backend;
use fcoll::{Communicator, Datatype, Error, File, Hints, Result};

const RANKS: usize = 2;
const WORDS_PER_RANK: u64 = 1 << 20;

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).ok_or_else(|| Error::invalid("usage: tokio_uring PATH"))?;
    // `tokio_uring::start` panics where io_uring is refused; this gives an error instead.
    Backend::TokioUring.check()?;
    fcoll::run(RANKS, |comm| tokio_uring::start(write_and_check(&comm, path.as_ref()))).map(drop)
}

/// The ranks take turns word by word, and word `i` of the file holds `i`.
async fn write_and_check(comm: &Communicator, path: &Path) -> Result<()> {
    let (rank, ranks) = (comm.rank() as u64, comm.size() as u64);
    let words: Vec<u64> = (0..WORDS_PER_RANK).map(|turn| turn * ranks + rank).collect();

    let options = File::options().read(true).write(true).create(true).truncate(true);
    let mut file = options.hints(Hints::new().set("backend", "tokio_uring")).open(comm, path)?;
    file.set_view(8 * rank, &Datatype::of::<u64>().resized(0, 8 * ranks as i64)?)?;

    // The request owns the buffer until it completes, as tokio-uring's own operations do.
    let request = file.start_write_all(words);
    let other_task = tokio_uring::spawn(async move { println!("rank {rank}: another task runs meanwhile") });
    let (written, words) = request.await;
    let written_bytes = written?.bytes;
    other_task.await.expect("the task does not panic");

    let (read, words_read) = file.start_read_at_all(0, vec![0u64; words.len()]).await;
    read?;
    assert!(words_read == words, "the file holds other words than were written");
    println!("rank {rank}: wrote and checked {written_bytes} bytes ({})", file.statistics().backend);
    file.close()
}
