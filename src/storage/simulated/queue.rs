//! A queue that puts each transfer off until it is reaped, the latest moment that a device could choose.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::handle::Handle;
use crate::storage::{Completion, Queue, Transfer};

pub(super) struct SimulatedQueue {
    handle: Arc<Handle>,
    depth: usize,
    in_flight: VecDeque<Transfer>,
}

impl SimulatedQueue {
    pub(super) fn new(handle: Arc<Handle>, depth: usize) -> Self {
        Self { handle, depth, in_flight: VecDeque::new() }
    }

    fn finish(&mut self, index: usize) -> Option<Completion> {
        let mut transfer = self.in_flight.remove(index)?;
        self.handle.set_in_flight(&transfer, false);
        let result = self.handle.perform(&mut transfer);
        Some((transfer, result))
    }
}

impl Queue for SimulatedQueue {
    fn name(&self) -> &str {
        "simulated"
    }

    fn start(&mut self, transfer: Transfer) {
        if self.in_flight.len() == self.depth {
            self.handle.note_violation(format!("a queue of depth {} was overfilled", self.depth));
        }
        self.handle.set_in_flight(&transfer, true);
        self.in_flight.push_back(transfer);
    }

    fn reap(&mut self, wait: Option<Duration>) -> Option<Completion> {
        let dice = &self.handle.client.dice;
        if self.in_flight.is_empty() || !dice.roll(|faults| faults.reordered) {
            return self.finish(0);
        }
        if wait.is_none() && dice.random().bool() {
            return None;
        }
        let index = dice.random().usize(..self.in_flight.len());
        self.finish(index)
    }
}

impl Drop for SimulatedQueue {
    fn drop(&mut self) {
        while self.finish(0).is_some() {}
    }
}
