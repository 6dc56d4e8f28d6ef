//! Streams of messages along the edges of a graph, held in check by credits.
//!
//! Each message costs its sender some credit, which comes back with the answer. The amount travels in the last word of
//! both, so that their bytes keep the alignment of a lent buffer.

use super::label::Channel;
use super::{Communicator, Message};
use crate::{Error, ErrorKind, Result};

/// This many messages may be unanswered whatever their size: one that is being dealt with, and one behind it.
const FREE_MESSAGES: usize = 2;
/// Every message costs this much besides its bytes. It stands for the transport's own cost, and bounds the number of
/// tiny messages.
const ALLOWANCE_BYTES: usize = 4096;
const CREDIT_WORD_BYTES: usize = size_of::<u64>();

/// The two channels of one graph.
#[derive(Clone, Copy, Debug)]
pub(super) struct Channels {
    pub messages: Channel,
    pub answers: Channel,
}

/// Sends along a [`Graph`](super::Graph)'s outgoing edges, within a budget. No call of it waits.
#[derive(Debug)]
pub struct Outbox<'a> {
    comm: &'a Communicator,
    channels: Channels,
    destinations: &'a [usize],
    budget_bytes: usize,
    unanswered_bytes: usize,
    unanswered_messages: usize,
}

impl<'a> Outbox<'a> {
    pub(super) fn new(
        comm: &'a Communicator,
        channels: Channels,
        destinations: &'a [usize],
        budget_bytes: usize,
    ) -> Self {
        Self { comm, channels, destinations, budget_bytes, unanswered_bytes: 0, unanswered_messages: 0 }
    }

    /// Whether the budget allows another message. It always allows two.
    pub fn has_credit(&self) -> bool {
        self.unanswered_messages < FREE_MESSAGES || self.unanswered_bytes < self.budget_bytes
    }

    /// Whether every message has been answered.
    pub fn is_answered(&self) -> bool {
        self.unanswered_messages == 0
    }

    /// Sends `len_bytes` bytes, which `fill` supplies, along outgoing edge number `edge`. Until it is answered, the
    /// message takes its length and `answer_bytes`, the expected length of the answer, from the budget.
    ///
    /// # Panics
    /// If there is no such edge.
    pub fn send(
        &mut self,
        edge: usize,
        len_bytes: usize,
        answer_bytes: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        let credit_bytes = ALLOWANCE_BYTES + len_bytes + answer_bytes;
        send_with_credit(self.comm, self.destinations[edge], self.channels.messages, len_bytes, credit_bytes, fill)?;
        self.unanswered_messages += 1;
        self.unanswered_bytes += credit_bytes;
        Ok(())
    }

    /// An answer from any destination, if one has arrived. Its message's credit is then free again.
    pub fn try_answer(&mut self) -> Result<Option<Message>> {
        if self.is_answered() {
            return Ok(None);
        }
        let Some(mut answer) = self.comm.try_receive_on(None, self.channels.answers)? else { return Ok(None) };
        self.unanswered_messages -= 1;
        self.unanswered_bytes = self.unanswered_bytes.saturating_sub(take_credit(&mut answer)?);
        Ok(Some(answer))
    }
}

/// The duty to answer one message, which gives its sender the credit back.
#[derive(Debug)]
#[must_use = "the sender waits for the answer"]
pub struct Receipt {
    comm: Communicator,
    channel: Channel,
    sender: usize,
    credit_bytes: usize,
}

impl Receipt {
    /// Answers with `len_bytes` bytes, which `fill` supplies.
    pub fn answer(self, len_bytes: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        send_with_credit(&self.comm, self.sender, self.channel, len_bytes, self.credit_bytes, fill)
    }
}

pub(super) fn try_receive(
    comm: &Communicator,
    channels: Channels,
    sender: usize,
) -> Result<Option<(Message, Receipt)>> {
    let Some(mut message) = comm.try_receive_on(Some(sender), channels.messages)? else { return Ok(None) };
    let credit_bytes = take_credit(&mut message)?;
    Ok(Some((message, Receipt { comm: comm.clone(), channel: channels.answers, sender, credit_bytes })))
}

fn send_with_credit(
    comm: &Communicator,
    to: usize,
    channel: Channel,
    len_bytes: usize,
    credit_bytes: usize,
    fill: impl FnOnce(&mut [u8]),
) -> Result<()> {
    let mut buffer = comm.lend(len_bytes + CREDIT_WORD_BYTES)?;
    let (bytes, credit_word) = buffer.split_at_mut(len_bytes);
    fill(bytes);
    credit_word.copy_from_slice(&(credit_bytes as u64).to_le_bytes());
    comm.send_on(to, channel, buffer)
}

/// Cuts the credit off the end of a message.
fn take_credit(message: &mut Message) -> Result<usize> {
    let too_short = || Error::new(ErrorKind::Mismatch, "a neighbour's message is too short to hold its credit");
    let (bytes, credit_word) = message.split_last_chunk::<CREDIT_WORD_BYTES>().ok_or_else(too_short)?;
    let (len_bytes, credit_bytes) = (bytes.len(), u64::from_le_bytes(*credit_word) as usize);
    message.buffer.truncate(len_bytes);
    Ok(credit_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credit_runs_out_and_comes_back_with_the_answers() {
        let graph = Communicator::solo().graph(&[0], None).unwrap();
        let mut outbox = graph.outbox(5 * (ALLOWANCE_BYTES + 100));
        let mut sent = 0;
        while outbox.has_credit() {
            outbox.send(0, 60, 40, |bytes| bytes.fill(sent)).unwrap();
            sent += 1;
        }
        assert_eq!(sent, 5);
        for number in 0..sent {
            let (message, receipt) = graph.try_receive(0).unwrap().unwrap();
            assert_eq!(message[..], [number; 60]);
            receipt.answer(40, |bytes| bytes.fill(!number)).unwrap();
            assert_eq!(outbox.try_answer().unwrap().unwrap()[..], [!number; 40]);
            assert!(outbox.has_credit());
        }
        assert!(outbox.is_answered());
    }

    #[test]
    fn two_messages_fit_any_budget() {
        let graph = Communicator::solo().graph(&[0], None).unwrap();
        let mut outbox = graph.outbox(0);
        for _ in 0..2 {
            assert!(outbox.has_credit());
            outbox.send(0, 100_000, 0, |_| ()).unwrap();
        }
        assert!(!outbox.has_credit());
    }
}
