//! What a communicator writes into a transport's tag.

use super::Tag;

/// Names a context among all that share a transport.
pub(super) type ContextId = u64;

/// A stream of messages within a context. Users have 0 to 255; the rest are below.
pub(super) type Channel = u16;

pub(super) const COLLECTIVE: Channel = 256;
/// "Tell me when you leave this context."
pub(super) const WATCH: Channel = 257;
/// "I have left this context."
pub(super) const LEFT: Channel = 258;
/// "This context has failed", with the error.
pub(super) const ABORT: Channel = 259;
/// "I have been waiting for you in this context for a while", and the end of that.
pub(super) const AWAITED: Channel = 260;
pub(super) const NO_LONGER_AWAITED: Channel = 261;
/// "What are you waiting for, in any context?", and the answer.
pub(super) const ROLL_CALL: Channel = 262;
pub(super) const ANSWER: Channel = 263;
/// The messages and the answers of a graph, for each of the two graphs that a context can hold at once.
pub(super) const GRAPH_CHANNELS: [[Channel; 2]; 2] = [[264, 265], [266, 267]];

#[derive(Clone, Copy)]
pub(super) struct Label {
    pub context: ContextId,
    pub channel: Channel,
    /// The sender's rank in the context. A rank that has left no longer knows its own, so [`LEFT`] does not use it.
    pub source: usize,
}

impl From<Label> for Tag {
    fn from(label: Label) -> Self {
        Self::from(label.context) << 64 | Self::from(label.channel) << 32 | label.source as Self
    }
}

impl From<Tag> for Label {
    fn from(tag: Tag) -> Self {
        Self { context: (tag >> 64) as ContextId, channel: (tag >> 32) as Channel, source: tag as u32 as usize }
    }
}
