//! Works out when a request ends: the targets' calendars and the stripes' locks.
//!
//! Nothing here reads a clock or sleeps. A request is booked whole at the moment that it is made, so its end does not
//! depend on when any thread next gets to run. Times are simulated ones, counted from the start of the file system.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use super::cluster::Cluster;
use crate::strategies::{Direction, Stripes};

/// Taking a lock from another node costs a call to that node, and then the grant.
const LATENCIES_PER_LOCK_PASS: u32 = 2;

/// What a [`StripedStorage`](super::StripedStorage) has served.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The writes and reads that moved any bytes, blocking or queued.
    pub requests: u64,
    /// The bytes that each target moved.
    pub target_bytes: Vec<u64>,
    /// How often a stripe's lock was taken from another node.
    pub lock_passes: u64,
}

/// Where a file's stripes lie.
#[derive(Clone, Copy)]
pub(super) struct FileLayout {
    /// Tells the file's locks from those of other files.
    pub file: u64,
    pub stripes: Stripes,
    pub first_target: u32,
}

pub(super) struct Request {
    pub node: usize,
    pub direction: Direction,
    pub range: Range<u64>,
    pub made_at: Duration,
}

pub(super) struct Servers {
    cluster: Cluster,
    calendars: Vec<Calendar>,
    locks: HashMap<StripeId, StripeLock>,
    pub usage: Usage,
}

#[derive(PartialEq, Eq, Hash)]
struct StripeId {
    file: u64,
    stripe: u64,
}

/// As on Lustre, a node keeps a lock until another node needs it: one writer, or any number of readers.
#[derive(Default)]
struct StripeLock {
    holders: BTreeSet<usize>,
    is_exclusive: bool,
    /// From when the holders have it.
    granted_at: Duration,
    /// When the last request under it ends.
    used_until: Duration,
}

/// The times at which a target is busy, in order and apart from each other.
#[derive(Clone, Default)]
struct Calendar(VecDeque<Range<Duration>>);

impl Servers {
    pub fn new(cluster: Cluster) -> Self {
        let targets = cluster.targets as usize;
        let usage = Usage { target_bytes: vec![0; targets], ..Usage::default() };
        Self { cluster, calendars: vec![Calendar::default(); targets], locks: HashMap::new(), usage }
    }

    /// Books each stripe's part of the request with its target, and returns when the last of them ends.
    pub fn book(&mut self, layout: &FileLayout, request: &Request) -> Duration {
        let stripe_bytes = layout.stripes.bytes;
        let mut end = request.made_at + self.cluster.latency;
        let mut offset = request.range.start;
        while offset < request.range.end {
            let len_bytes = (stripe_bytes - offset % stripe_bytes).min(request.range.end - offset);
            end = end.max(self.book_part(layout, request, offset / stripe_bytes, len_bytes));
            offset += len_bytes;
        }
        self.usage.requests += u64::from(!request.range.is_empty());
        end
    }

    fn book_part(&mut self, layout: &FileLayout, request: &Request, stripe: u64, len_bytes: u64) -> Duration {
        let latency = self.cluster.latency;
        let lock = self.locks.entry(StripeId { file: layout.file, stripe }).or_default();
        let has_passed = lock.acquire(request, LATENCIES_PER_LOCK_PASS * latency);
        self.usage.lock_passes += u64::from(has_passed);

        let turn = (stripe % u64::from(layout.stripes.count)) as u32;
        let target = ((layout.first_target + turn) % self.cluster.targets) as usize;
        self.usage.target_bytes[target] += len_bytes;

        let arrival = request.made_at.max(lock.granted_at) + latency;
        let service = Duration::from_secs_f64(len_bytes as f64 / self.cluster.target_bytes_per_s as f64);
        let calendar = &mut self.calendars[target];
        calendar.forget_before(request.made_at);
        let end = calendar.reserve(arrival, service);
        lock.used_until = lock.used_until.max(end);
        end
    }

    pub fn forget_locks_of(&mut self, file: u64) {
        self.locks.retain(|stripe, _| stripe.file != file);
    }
}

impl StripeLock {
    /// Returns whether the lock had to be taken from another node.
    fn acquire(&mut self, request: &Request, pass_time: Duration) -> bool {
        let is_write = request.direction == Direction::Write;
        let has_other_holders = self.holders.iter().any(|&holder| holder != request.node);
        let must_pass = has_other_holders && (is_write || self.is_exclusive);
        if must_pass {
            // The holders finish what they have under way before they give it up.
            self.granted_at = request.made_at.max(self.used_until) + pass_time;
            self.holders.clear();
            self.is_exclusive = false;
        }
        self.holders.insert(request.node);
        self.is_exclusive |= is_write;
        must_pass
    }
}

impl Calendar {
    fn forget_before(&mut self, now: Duration) {
        while self.0.front().is_some_and(|busy| busy.end <= now) {
            self.0.pop_front();
        }
    }

    /// Takes the first `length` of free time from `earliest` on, in as many pieces as need be, and returns its end.
    ///
    /// A request that waits for a lock is booked far ahead, and must not keep the target idle until then.
    fn reserve(&mut self, earliest: Duration, length: Duration) -> Duration {
        let first = self.0.partition_point(|busy| busy.end < earliest);
        let mut merged = earliest..earliest + length;
        let mut after = first;
        while let Some(busy) = self.0.get(after).filter(|busy| busy.start < merged.end) {
            merged.start = merged.start.min(busy.start);
            merged.end += busy.end - busy.start.max(earliest);
            after += 1;
        }
        self.0.drain(first..after);
        self.0.insert(first, merged.clone());
        merged.end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;
    const LAYOUT: FileLayout = FileLayout { file: 0, stripes: Stripes { bytes: MIB, count: 16 }, first_target: 0 };

    /// On the default cluster a request takes 2 ms, and then 10 ms for each MiB. Returns its end in milliseconds.
    fn book(servers: &mut Servers, node: usize, direction: Direction, range: Range<u64>, made_at_ms: u64) -> u128 {
        let request = Request { node, direction, range, made_at: Duration::from_millis(made_at_ms) };
        (servers.book(&LAYOUT, &request).as_micros() + 500) / 1000
    }

    #[test]
    fn a_request_goes_to_its_targets_in_parallel() {
        for (range, end_ms) in [(0..MIB / 2, 7), (0..MIB, 12), (MIB / 2..3 * MIB / 2, 7), (0..16 * MIB, 12)] {
            assert_eq!(book(&mut Servers::new(Cluster::default()), 0, Direction::Write, range, 0), end_ms);
        }
        let mut servers = Servers::new(Cluster::default());
        assert_eq!(book(&mut servers, 0, Direction::Read, 0..17 * MIB, 0), 22);
        assert_eq!((servers.usage.requests, &servers.usage.target_bytes[..2]), (1, &[2 * MIB, MIB][..]));
    }

    #[test]
    fn requests_in_flight_overlap_their_latency_and_share_the_bandwidth() {
        let stripe = |turn: u64| 16 * turn * MIB..(16 * turn + 1) * MIB;
        let mut servers = Servers::new(Cluster::default());
        assert_eq!([0, 1, 2].map(|turn| book(&mut servers, 0, Direction::Write, stripe(turn), 0)), [12, 22, 32]);
        // One at a time, each pays the latency.
        assert_eq!(book(&mut servers, 0, Direction::Write, stripe(3), 32), 44);
        assert_eq!(servers.usage.lock_passes, 0);
    }

    #[test]
    fn a_lock_passes_only_between_nodes_and_not_between_readers() {
        let mut servers = Servers::new(Cluster::default());
        let steps = [
            (0, Direction::Write, 0),
            (0, Direction::Read, 0),
            (1, Direction::Read, 1),
            (2, Direction::Read, 1),
            (2, Direction::Write, 2),
            (2, Direction::Write, 2),
            (0, Direction::Write, 3),
        ];
        for (node, direction, lock_passes) in steps {
            book(&mut servers, node, direction, 0..10, 0);
            assert_eq!(servers.usage.lock_passes, lock_passes, "{direction:?} on node {node}");
        }
    }

    #[test]
    fn a_pass_waits_for_the_holder_and_leaves_the_target_to_others_meanwhile() {
        let mut servers = Servers::new(Cluster::default());
        assert_eq!(book(&mut servers, 0, Direction::Write, 0..MIB / 2, 0), 7);
        // It is granted at 11 ms, and served from 13 ms.
        assert_eq!(book(&mut servers, 1, Direction::Write, MIB / 2..MIB, 0), 18);
        // This one is served from 7 to 13 ms, and from 18 ms on.
        assert_eq!(book(&mut servers, 2, Direction::Write, 16 * MIB..17 * MIB, 0), 22);
    }
}
