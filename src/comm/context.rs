//! What one rank knows of one context.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::group::Group;
use super::inbox::Inbox;
use super::{Body, wire};
use crate::{Error, ErrorKind};

pub(super) struct Context {
    pub group: Group,
    /// What a report on stuck ranks calls it.
    pub name: String,
    /// Whether a background job opened it, so that the program will never drop it.
    pub belongs_to_job: bool,
    pub inbox: Inbox,
    /// The collectives that this rank has returned from.
    pub collectives_done: u64,
    pub failure: Option<Failure>,
    pub failed_elsewhere: bool,
    /// Transport ranks that have left, that were asked to tell of it, and that have asked.
    pub left: BTreeSet<usize>,
    pub watched: BTreeSet<usize>,
    pub watchers: Vec<usize>,
    /// Transport ranks that have been waiting here for this one for a while.
    pub awaited_by: BTreeSet<usize>,
}

/// Why a context failed, and from when.
#[derive(Serialize, Deserialize)]
pub(super) struct Failure {
    pub error: Error,
    /// The fewest collectives that any aborting rank had returned from. All ranks have entered those, and finish them
    /// despite the failure: otherwise one call could succeed on the first ranks to hear its result and fail on the
    /// rest.
    pub collectives_spared: u64,
}

impl Context {
    pub fn new(group: Group, name: String, belongs_to_job: bool) -> Self {
        Self {
            group,
            name,
            belongs_to_job,
            inbox: Inbox::default(),
            collectives_done: 0,
            failure: None,
            failed_elsewhere: false,
            left: BTreeSet::new(),
            watched: BTreeSet::new(),
            watchers: Vec::new(),
            awaited_by: BTreeSet::new(),
        }
    }

    /// Whether the collective under way is to finish although the context has failed.
    pub fn spares_this_collective(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| self.collectives_done < failure.collectives_spared)
    }

    /// Notes a failure. The first error stands.
    pub fn fail(&mut self, news: Failure, is_from_elsewhere: bool) {
        match &mut self.failure {
            Some(failure) => failure.collectives_spared = failure.collectives_spared.min(news.collectives_spared),
            None => (self.failure, self.failed_elsewhere) = (Some(news), is_from_elsewhere),
        }
    }

    pub fn note_death(&mut self, address: usize) {
        if let Some(rank) = self.group.rank_at(address) {
            let error = Error::new(ErrorKind::PeerFailed, "its process died").on_rank(rank);
            self.fail(Failure { error, collectives_spared: 0 }, true);
        }
    }
}

impl Failure {
    /// Shortens the error if need be, so that no transport holds the notice back.
    pub fn encode(&self) -> Vec<u8> {
        let Self { error, collectives_spared } = self;
        wire::encode(self).ok().filter(|bytes| bytes.len() <= Body::PROMPT_BYTES).unwrap_or_else(|| {
            let cause: String = error.cause().chars().take(Body::PROMPT_BYTES / 8).collect();
            let error = error.rank().into_iter().fold(Error::new(error.kind(), cause), Error::on_rank);
            wire::encode(&Self { error, collectives_spared: *collectives_spared }).unwrap_or_default()
        })
    }

    pub fn decode(body: &Body) -> Self {
        let decoded = match body {
            Body::Here(bytes) => wire::decode(bytes),
            Body::Remote(_) => Err(Error::new(ErrorKind::PeerFailed, "the transport withheld the reason for an abort")),
        };
        decoded.unwrap_or_else(|error| Self { error, collectives_spared: 0 })
    }
}
