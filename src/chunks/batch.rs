//! One rank's parts of the arrays in one call.

use crate::array::{Part, Share};
use crate::{Error, Result, Sink, Source};

/// One rank's share of a variable, whose data is already as the file holds it.
pub(crate) struct Piece<M> {
    pub variable: usize,
    /// Where along the variable's first axis the whole of the share's part begins. That whole has the variable's other
    /// lengths, and either some length along the first axis or, for a single step, no such axis.
    pub first_step: u64,
    pub share: Share<M>,
}

macro_rules! batch {
    ($(#[$doc:meta])* $Batch:ident, $End:ident) => {
        $(#[$doc])*
        ///
        /// Building never fails: the first mistake is kept, and fails the call on every rank.
        #[derive(Default)]
        #[must_use = "a batch does nothing until it is run"]
        pub struct $Batch<'a> {
            pub(super) pieces: Vec<Piece<$End<'a>>>,
            pub(super) error: Option<Error>,
        }

        impl<'a> $Batch<'a> {
            /// An empty batch.
            pub fn new() -> Self {
                Self::default()
            }

            /// Adds this rank's `part` of the array with this position in the list.
            pub fn push(&mut self, array: usize, part: &Part, data: impl Into<$End<'a>>) {
                self.push_at_step(array, 0, part, data);
            }

            /// Adds a `part` of what begins at `first_step` along the array's first axis: of several steps, or of one
            /// if the part has no such axis.
            pub fn push_at_step(&mut self, array: usize, first_step: u64, part: &Part, data: impl Into<$End<'a>>) {
                match Share::new(part, data.into()) {
                    Ok(share) => self.pieces.push(Piece { variable: array, first_step, share }),
                    Err(error) => self.fail(error),
                }
            }

            /// Makes `error` the verdict of the call on every rank.
            pub fn fail(&mut self, error: Error) {
                self.error.get_or_insert(error);
            }

            pub(super) fn into_pieces(self) -> Result<Vec<Piece<$End<'a>>>> {
                self.error.map_or(Ok(self.pieces), Err)
            }
        }

        impl<'a> From<Vec<Piece<$End<'a>>>> for $Batch<'a> {
            fn from(pieces: Vec<Piece<$End<'a>>>) -> Self {
                Self { pieces, error: None }
            }
        }
    };
}

batch!(
    /// What one rank writes in one call of [`Chunks::write`](super::Chunks::write). Its bytes are stored as they are.
    ChunkWrites,
    Source
);
batch!(
    /// What one rank reads in one call of [`Chunks::read`](super::Chunks::read).
    ChunkReads,
    Sink
);
