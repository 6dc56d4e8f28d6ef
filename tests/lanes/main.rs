//! The lock-free lanes under loom, which tries the interleavings of threads and the stale values that each may read.
//!
//! The protocol is the library's own file. Only the memory under it is replaced.
#![allow(unsafe_code)]

#[path = "../../src/comm/lanes/protocol.rs"]
mod protocol;
mod ring;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

// The protocol imports from `crate::comm`.
use fcoll::comm::{self, Arrival, Body, Tag};
use loom::sync::Mutex;
use loom::sync::atomic::AtomicBool;
use loom::thread;
use protocol::{AFTER_ALL, Edge, Lanes, Position};
use ring::{PAYLOAD_BYTES, Ring, lock};

/// Rank 0's lane to rank 1, and the mailbox that a transport puts beside it.
struct Pair {
    sender: Lanes,
    receiver: Lanes,
    mailbox: Mutex<Vec<(Arrival, Position)>>,
    receiver_is_away: AtomicBool,
}

impl Pair {
    fn send(&self, tag: Tag, len_bytes: usize) {
        let bytes = vec![tag as u8; len_bytes];
        if let Err(position) = self.sender.try_send(1, tag, &bytes) {
            lock(&self.mailbox).push((Arrival::Message { from: 0, tag, body: Body::Here(bytes.into()) }, position));
        }
    }

    /// The tags of the messages that have come, whose bytes it checks. The news of a closing is tag 0.
    fn poll(&self) -> Vec<Tag> {
        let mut arrivals = Vec::new();
        self.receiver.poll(&mut arrivals, |pass_on| {
            lock(&self.mailbox).drain(..).for_each(|(arrival, position)| pass_on(arrival, position));
        });
        let tag_of = |arrival| match arrival {
            Arrival::Message { tag, body: Body::Here(bytes), .. } => {
                assert!(!bytes.is_empty() && bytes.iter().all(|&byte| Tag::from(byte) == tag));
                tag
            }
            _ => 0,
        };
        arrivals.into_iter().map(tag_of).collect()
    }

    fn spawn<T: 'static>(self: &Arc<Self>, body: impl FnOnce(&Self) -> T + 'static) -> thread::JoinHandle<T> {
        let pair = Arc::clone(self);
        thread::spawn(move || body(&pair))
    }
}

fn check(scenario: fn(Arc<Pair>)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || {
        let (there, back) = (Ring::default(), Ring::default());
        // SAFETY: each ring has this one writer and this one reader.
        let (sender, receiver) = unsafe { (Edge::new(1, there.clone(), back.clone()), Edge::new(0, back, there)) };
        scenario(Arc::new(Pair {
            sender: Lanes::new(vec![sender]),
            receiver: Lanes::new(vec![receiver]),
            mailbox: Mutex::default(),
            receiver_is_away: AtomicBool::new(false),
        }));
    });
}

#[test]
fn slots_are_reused_only_once_they_have_been_read() {
    check(|pair| {
        let reader = pair.spawn(Pair::poll);
        (1..=4).for_each(|tag| pair.send(tag, 2));
        assert_eq!([reader.join().unwrap(), pair.poll()].concat(), [1, 2, 3, 4]);
    });
}

#[test]
fn the_lane_and_the_mailbox_keep_one_order() {
    check(|pair| {
        let reader = pair.spawn(Pair::poll);
        pair.send(1, 1);
        pair.send(2, PAYLOAD_BYTES + 1);
        pair.send(3, 1);
        lock(&pair.mailbox).push((Arrival::Closed(0), AFTER_ALL));
        assert_eq!([reader.join().unwrap(), pair.poll()].concat(), [1, 2, 3, 0]);
    });
}

#[test]
fn two_threads_of_one_rank_may_send_at_once() {
    check(|pair| {
        let (other_sender, reader) = (pair.spawn(|pair| pair.send(1, 1)), pair.spawn(Pair::poll));
        pair.send(2, 1);
        other_sender.join().unwrap();
        let mut tags = [reader.join().unwrap(), pair.poll()].concat();
        tags.sort_unstable();
        assert_eq!(tags, [1, 2]);
    });
}

#[test]
fn a_message_that_one_thread_has_counted_is_there_for_its_poll() {
    check(|pair| {
        let sender = pair.spawn(|pair| pair.send(1, 1));
        let other_watcher = pair.spawn(|pair| pair.receiver.activity());
        let counted = pair.receiver.activity();
        assert!(pair.poll().len() as u64 >= counted);
        sender.join().unwrap();
        other_watcher.join().unwrap();
    });
}

/// Either the sender sees that the receiver is away, or `notices` shows the message to the receiver.
fn expect_one_side_to_notice(pair: &Arc<Pair>, notices: fn(&Lanes) -> bool) {
    let receiver = pair.spawn(move |pair| {
        pair.receiver_is_away.store(true, Release);
        notices(&pair.receiver)
    });
    pair.send(1, 1);
    let sender_noticed = pair.receiver_is_away.load(Acquire);
    assert!(receiver.join().unwrap() || sender_noticed);
}

#[test]
fn no_rank_sleeps_through_a_message() {
    check(|pair| expect_one_side_to_notice(&pair, |lanes| lanes.settled_activity() > 0));
}

#[test]
fn no_message_to_a_closing_rank_goes_unnoticed() {
    check(|pair| expect_one_side_to_notice(&pair, |lanes| lanes.unread().eq([0])));
}
