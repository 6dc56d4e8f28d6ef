//! The memory that messages travel in.

use std::any::Any;
use std::fmt;
use std::ops::{Deref, DerefMut};

/// Memory that a transport lends out. Dropping it gives it back.
pub trait Memory: DerefMut<Target = [u8]> + Any + Send + Sync {}

impl<M: DerefMut<Target = [u8]> + Any + Send + Sync> Memory for M {}

/// The bytes of a message to be sent: lent by [`Communicator::lend`](super::Communicator::lend), or made from a `Vec`.
pub struct Buffer(Owner);

enum Owner {
    Heap(Vec<u8>),
    Lent { memory: Box<dyn Memory>, len_bytes: usize },
}

impl Buffer {
    /// Wraps a transport's own memory.
    pub fn lent(memory: impl Memory) -> Self {
        Self(Owner::Lent { len_bytes: memory.len(), memory: Box::new(memory) })
    }

    /// Takes back what [`lent`](Self::lent) wrapped, with the length in use, if it is an `M` that `is_mine` accepts.
    pub fn reclaim<M: Memory>(self, is_mine: impl FnOnce(&M) -> bool) -> Result<(M, usize), Self> {
        match self.0 {
            Owner::Lent { memory, len_bytes } if (&*memory as &dyn Any).downcast_ref().is_some_and(is_mine) => {
                let memory = (memory as Box<dyn Any>).downcast().expect("the guard checked the type");
                Ok((*memory, len_bytes))
            }
            other => Err(Self(other)),
        }
    }

    /// The `Vec` that this was made from, if any.
    pub(super) fn into_vec(self) -> Option<Vec<u8>> {
        match self.0 {
            Owner::Heap(bytes) => Some(bytes),
            Owner::Lent { .. } => None,
        }
    }

    /// Shortens the buffer to at most `len_bytes`.
    pub fn truncate(&mut self, len_bytes: usize) {
        match &mut self.0 {
            Owner::Heap(bytes) => bytes.truncate(len_bytes),
            Owner::Lent { len_bytes: used_bytes, .. } => *used_bytes = len_bytes.min(*used_bytes),
        }
    }
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Owner::Heap(bytes))
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Owner::Heap(bytes) => bytes,
            Owner::Lent { memory, len_bytes } => &memory[..*len_bytes],
        }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Owner::Heap(bytes) => bytes,
            Owner::Lent { memory, len_bytes } => &mut memory[..*len_bytes],
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.len())
    }
}

/// A received message. Dropping it returns its memory to the lender.
#[derive(Debug)]
pub struct Message {
    pub(super) source: usize,
    pub(super) buffer: Buffer,
}

impl Message {
    /// The rank that sent it.
    pub fn source(&self) -> usize {
        self.source
    }
}

impl Deref for Message {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer
    }
}
