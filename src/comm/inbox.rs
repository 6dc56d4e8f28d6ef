//! The messages of one context that have arrived and wait to be asked for.

use std::collections::BTreeMap;

use super::label::Channel;
use super::{Body, Message};
use crate::Result;

/// Channel, source, and position in the order of arrival.
type Key = (Channel, usize, u64);

#[derive(Default)]
pub(super) struct Inbox {
    waiting: BTreeMap<Key, Body>,
    arrived: u64,
    /// Where a search for any source starts, so that a busy low rank cannot starve the others.
    next_source: usize,
}

pub(super) enum Lookup {
    Found(Message),
    /// The next message is known, but its bytes are still on their way.
    Coming,
    Empty,
}

impl Inbox {
    pub fn push(&mut self, channel: Channel, source: usize, body: Body) {
        self.waiting.insert((channel, source, self.arrived), body);
        self.arrived += 1;
    }

    pub fn take(&mut self, channel: Channel, from: Option<usize>) -> Result<Lookup> {
        let first = |lowest, highest| {
            self.waiting.range((channel, lowest, 0)..=(channel, highest, u64::MAX)).next().map(|(key, _)| *key)
        };
        let key = match from {
            Some(source) => first(source, source),
            None => first(self.next_source, usize::MAX).or_else(|| first(0, self.next_source)),
        };
        let Some((key, body)) = key.and_then(|key| self.waiting.remove_entry(&key)) else { return Ok(Lookup::Empty) };
        let buffer = match body {
            Body::Here(buffer) => buffer,
            Body::Remote(mut fetch) => match fetch.poll()? {
                Some(buffer) => buffer,
                None => {
                    self.waiting.insert(key, Body::Remote(fetch));
                    return Ok(Lookup::Coming);
                }
            },
        };
        let (_, source, _) = key;
        if from.is_none() {
            self.next_source = source + 1;
        }
        Ok(Lookup::Found(Message { source, buffer }))
    }
}
