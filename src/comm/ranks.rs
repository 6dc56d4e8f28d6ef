//! The numbers of ranks: their limit, their check, and how a message lists them.

use crate::{Error, Result};

/// The most ranks that a transport may have.
pub const MAX_RANKS: usize = 1 << 24;

pub(super) fn check_rank(rank: usize, size: usize) -> Result<()> {
    if rank >= size {
        return Err(Error::invalid(format!("there is no rank {rank} among {size} ranks")));
    }
    Ok(())
}

/// "rank 3" or "ranks 0, 1, 2", shortened if there are many.
pub(super) fn name_ranks(ranks: &[usize]) -> String {
    const NAMED: usize = 8;
    let named = ranks.iter().take(NAMED).map(usize::to_string).collect::<Vec<_>>().join(", ");
    match ranks.len() {
        1 => format!("rank {named}"),
        ..=NAMED => format!("ranks {named}"),
        count => format!("ranks {named} and {} more", count - NAMED),
    }
}
