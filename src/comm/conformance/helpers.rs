//! What the checks share: expectations, and messages whose bytes can be verified.

use std::fmt::Debug;

use crate::comm::Communicator;
use crate::{Error, ErrorKind, Result};

pub(super) fn expect<T: PartialEq + Debug>(what: &str, found: T, wanted: T) -> Result<()> {
    if found != wanted {
        return Err(Error::new(ErrorKind::Damaged, format!("{what} is {found:?}, but should be {wanted:?}")));
    }
    Ok(())
}

/// Bytes that depend on the seed and on their position, with a period that no power of two divides.
pub(super) fn pattern(seed: usize, len_bytes: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|index: usize| (index * 7 + seed * 13 + seed / 251) as u8).collect();
    let mut bytes = period.repeat(len_bytes.div_ceil(period.len()));
    bytes.truncate(len_bytes);
    bytes
}

pub(super) fn expect_pattern(found: &[u8], seed: usize, len_bytes: usize) -> Result<()> {
    expect("a message's length", found.len(), len_bytes)?;
    expect("whether a message is intact", found == pattern(seed, len_bytes), true)
}

pub(super) fn send_pattern(comm: &Communicator, to: usize, channel: u8, seed: usize, len_bytes: usize) -> Result<()> {
    let mut buffer = comm.lend(len_bytes)?;
    expect("a lent buffer's length", buffer.len(), len_bytes)?;
    expect("whether a large buffer is aligned", len_bytes < 4096 || buffer.as_ptr().addr().is_multiple_of(64), true)?;
    buffer.copy_from_slice(&pattern(seed, len_bytes));
    comm.send(to, channel, buffer)
}

/// The previous and the next rank on a ring.
pub(super) fn ring(comm: &Communicator) -> (usize, usize) {
    ((comm.rank() + comm.size() - 1) % comm.size(), (comm.rank() + 1) % comm.size())
}
