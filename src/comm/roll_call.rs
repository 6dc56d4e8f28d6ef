//! How a rank that has waited for long learns what all the others are waiting for.
//!
//! It asks every rank of the transport, and each one answers the next time that it looks for messages. Being asked
//! puts off a rank's own roll call, so a stall costs a few messages for each rank, and not for each pair.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::deadlock::{self, Answer, Silence};
use super::label::{ANSWER, Channel, Label, ROLL_CALL};
use super::transport::{Body, Transport};
use super::wire;

/// How long ranks wait before anybody asks why.
pub(super) const SUSPICIOUS_WAIT: Duration = Duration::from_secs(30);
/// The ranks get this share of that time to answer, and at least `LEAST_ANSWER_TIME`.
const ANSWER_TIME_DIVISOR: u32 = 12;
const LEAST_ANSWER_TIME: Duration = Duration::from_millis(300);

pub(super) struct RollCalls {
    pub suspicious_wait: Duration,
    pub silence: Silence,
    /// When this rank last made a roll call or was asked in one.
    last_heard: Option<Instant>,
    /// Tells the answers to the present roll call from late ones to an earlier.
    number: u64,
    open: Option<Open>,
}

struct Open {
    ends: Instant,
    answers: BTreeMap<usize, Answer>,
}

/// What a waiting rank is to do next.
pub(super) enum Step {
    SleepUntil(Instant),
    Report(String),
    /// Another rank has reported the stall.
    KeepQuiet,
}

impl Default for RollCalls {
    fn default() -> Self {
        Self { suspicious_wait: SUSPICIOUS_WAIT, silence: Silence::MeansSlow, last_heard: None, number: 0, open: None }
    }
}

impl RollCalls {
    /// Starts or ends a roll call if it is time to, for a rank that has been waiting `since` then.
    pub fn advance(&mut self, transport: &dyn Transport, since: Instant, own: impl FnOnce() -> Answer) -> Step {
        let now = Instant::now();
        let is_over = |open: &mut Open| now >= open.ends || open.answers.len() + 1 == transport.size();
        // An open roll call that was made for an earlier wait says nothing about this one.
        self.open.take_if(|open| open.ends < since + self.suspicious_wait);
        if let Some(Open { mut answers, .. }) = self.open.take_if(is_over) {
            answers.insert(transport.rank(), own());
            if answers.values().any(|answer| answer.was_reported) {
                return Step::KeepQuiet;
            }
            if let Some(report) = deadlock::report(&answers, transport.size(), self.silence, self.suspicious_wait) {
                return Step::Report(report);
            }
        }
        if let Some(open) = &self.open {
            return Step::SleepUntil(open.ends);
        }
        let due = self.next_due(transport, since);
        Step::SleepUntil(if now < due { due } else { self.start(transport, now) })
    }

    fn answer_time(&self) -> Duration {
        (self.suspicious_wait / ANSWER_TIME_DIVISOR).max(LEAST_ANSWER_TIME)
    }

    fn next_due(&self, transport: &dyn Transport, since: Instant) -> Instant {
        let mut due = since + self.suspicious_wait;
        if let Some(last_heard) = self.last_heard {
            due = due.max(last_heard + 2 * self.answer_time());
        }
        // Ranks often begin to wait together. Lower ranks go first, so that the rest are asked before they ask.
        due + self.answer_time().mul_f64(transport.rank() as f64 / transport.size() as f64)
    }

    /// Returns when the roll call ends.
    fn start(&mut self, transport: &dyn Transport, now: Instant) -> Instant {
        let ends = now + self.answer_time();
        self.number += 1;
        self.last_heard = Some(now);
        self.open = Some(Open { ends, answers: BTreeMap::new() });
        for rank in (0..transport.size()).filter(|&rank| rank != transport.rank()) {
            send(transport, rank, ROLL_CALL, &self.number);
        }
        ends
    }

    pub fn answer(&mut self, transport: &dyn Transport, caller: usize, question: &Body, own: Answer) {
        let Some(number) = read::<u64>(question) else { return };
        self.last_heard = Some(Instant::now());
        // Of two ranks that ask at once, only the lower reports.
        if caller < transport.rank() {
            self.open = None;
        }
        send(transport, caller, ANSWER, &(number, own));
    }

    pub fn note_answer(&mut self, from: usize, body: &Body) {
        let Some((number, answer)) = read::<(u64, Answer)>(body) else { return };
        if let Some(open) = self.open.as_mut().filter(|_| number == self.number) {
            open.answers.insert(from, answer);
        }
    }
}

/// A transport that is broken shows at the next receive, so a failure here can pass.
fn send(transport: &dyn Transport, to: usize, channel: Channel, content: &impl serde::Serialize) {
    let tag = Label { context: 0, channel, source: 0 }.into();
    let _ = wire::encode(content).and_then(|bytes| transport.send(to, tag, bytes.into()));
}

fn read<T: serde::de::DeserializeOwned>(body: &Body) -> Option<T> {
    let Body::Here(bytes) = body else { return None };
    wire::decode(bytes).ok()
}
