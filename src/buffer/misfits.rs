//! Where sinks note a number that their type cannot hold. A read cannot know of one before it has seen the file.

use std::sync::{Arc, OnceLock};

use crate::{Error, Result};

/// The first misfit that any of the sinks of one read met on this rank. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Misfits {
    first: Arc<OnceLock<Error>>,
    context: Option<Arc<str>>,
}

impl Misfits {
    /// A clone that puts `context`, such as the name of an array, before what it notes.
    pub fn within(&self, context: String) -> Self {
        Self { first: self.first.clone(), context: Some(context.into()) }
    }

    /// To be asked after the read, and then agreed with the other ranks.
    pub fn verdict(&self) -> Result<()> {
        self.first.get().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn note(&self, misfit: Error) {
        self.first.get_or_init(|| match &self.context {
            Some(context) => misfit.context(context),
            None => misfit,
        });
    }
}
