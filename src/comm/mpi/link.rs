//! Messages over one MPI communicator.
//!
//! Every message starts as an envelope under one MPI tag, which keeps them in order. A short message travels inside its
//! envelope. A long one is sent under a tag of its own, which the envelope names, and is received when it is asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::mem;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::functions::Handle;
use super::library::Library;
use super::requests::{Action, Requests};
use crate::comm::pool::Pool;
use crate::comm::{Body, Buffer, Tag};
use crate::{Error, Result};

const ENVELOPE_TAG: c_int = 0;
/// Every MPI allows tags up to this.
const LAST_BODY_TAG: c_int = 32767;
const ENVELOPE_BYTES: usize = size_of::<Envelope>();
/// Open MPI's shared memory sends 4 KiB at once, headers included. Anything longer waits for a handshake, which takes
/// longer than a second envelope.
const EAGER_BYTES: usize = 3968;
/// A collective's step sends one short message and receives another, and then needs no new memory.
const SPARE_VECTORS: usize = 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Envelope {
    tag: Tag,
    len_bytes: u64,
    source: c_int,
    /// The MPI tag of the body, or one of the values below.
    body_tag: c_int,
}

const ENCLOSED: c_int = 0;
/// There is no message: the source has closed.
const CLOSING: c_int = -1;
/// The source's next envelope encloses the rest of this message.
const FIRST_HALF: c_int = -2;

enum Purpose {
    Listen,
    SendEnvelope(Tag),
    SendBody { tag: Tag, to: c_int, body_tag: c_int },
    Fetch(FetchId),
    Census,
}

pub(super) type FetchId = u64;

/// What has arrived and not been polled.
pub(super) enum Notice {
    Enclosed { from: usize, tag: Tag, buffer: Buffer },
    Announced { from: usize, tag: Tag, id: FetchId },
    Closed(usize),
}

enum Incoming {
    Announced(Envelope),
    Fetching,
    Fetched(Buffer),
}

/// The proof that this thread may call MPI for as long as the value is borrowed.
pub(super) struct Permit(());

impl Permit {
    /// # Safety
    /// This thread may call MPI while the permit lives.
    pub unsafe fn new() -> Self {
        Self(())
    }
}

pub(super) struct Link {
    rank: c_int,
    pool: Arc<Pool>,
    requests: Requests<Purpose>,
    /// The buffer of the standing receive, from an envelope's arrival until the next test. Whoever waits for that
    /// envelope gets it first, and MPI keeps a later one meanwhile.
    idle_listener: Option<Buffer>,
    /// The memory of short messages that have been sent.
    spare_vectors: Vec<Vec<u8>>,
    pub notices: Vec<Notice>,
    /// Counts arrivals, and the ends of fetches and of sends that were waited for.
    pub activity: u64,
    incoming: BTreeMap<FetchId, Incoming>,
    /// By source.
    first_halves: BTreeMap<usize, Vec<u8>>,
    next_fetch_id: FetchId,
    /// Bodies that nobody wants. They are received all the same, or their senders would never finish.
    unwanted: Vec<(FetchId, Envelope)>,
    body_tags_in_use: BTreeSet<(c_int, c_int)>,
    last_body_tag: c_int,
    /// Whether anybody has been told that a send is unfinished.
    sends_awaited: bool,
    /// Envelopes sent less envelopes received. Over all ranks, the number under way.
    envelope_balance: i64,
    census: Option<i64>,
    /// Empty between calls; kept for its capacity.
    done: Vec<(Purpose, Buffer)>,
}

impl Link {
    pub fn new(mpi: Arc<Library>, comm: Handle, rank: usize, pool: Arc<Pool>) -> Self {
        Self {
            rank: rank as c_int,
            pool,
            requests: Requests::new(mpi, comm),
            idle_listener: Some(vec![0; ENVELOPE_BYTES + Body::PROMPT_BYTES].into()),
            spare_vectors: Vec::new(),
            notices: Vec::new(),
            activity: 0,
            incoming: BTreeMap::new(),
            first_halves: BTreeMap::new(),
            next_fetch_id: 0,
            unwanted: Vec::new(),
            body_tags_in_use: BTreeSet::new(),
            last_body_tag: 0,
            sends_awaited: false,
            envelope_balance: 0,
            census: None,
            done: Vec::new(),
        }
    }

    fn start(&mut self, _permit: &Permit, purpose: Purpose, action: Action, buffer: Buffer) {
        // SAFETY: by the permit.
        unsafe { self.requests.start(purpose, action, buffer) };
    }

    fn empty_vector(&mut self) -> Vec<u8> {
        self.spare_vectors.pop().unwrap_or_default()
    }

    fn recycle(&mut self, buffer: Buffer) {
        let Some(mut bytes) = buffer.into_vec() else { return };
        if self.spare_vectors.len() < SPARE_VECTORS && bytes.capacity() <= 2 * Body::PROMPT_BYTES {
            bytes.clear();
            self.spare_vectors.push(bytes);
        }
    }

    fn notice(&mut self, notice: Notice) {
        self.notices.push(notice);
        self.activity += 1;
    }

    pub fn send(&mut self, permit: &Permit, to: usize, tag: Tag, buffer: Buffer) -> Result<()> {
        let mut envelope = Envelope { tag, len_bytes: buffer.len() as u64, source: self.rank, body_tag: ENCLOSED };
        let to = to as c_int;
        if to == self.rank {
            self.notice(Notice::Enclosed { from: to as usize, tag, buffer });
        } else if (EAGER_BYTES + 1..=2 * EAGER_BYTES).contains(&buffer.len()) {
            let (first, second) = buffer.split_at(EAGER_BYTES);
            for (body_tag, half) in [(FIRST_HALF, first), (ENCLOSED, second)] {
                self.send_envelope(permit, to, Envelope { len_bytes: half.len() as u64, body_tag, ..envelope }, half);
            }
            self.recycle(buffer);
        } else if buffer.len() <= Body::PROMPT_BYTES {
            self.send_envelope(permit, to, envelope, &buffer);
            self.recycle(buffer);
        } else {
            let mut candidates = (self.last_body_tag + 1..=LAST_BODY_TAG).chain(1..=self.last_body_tag);
            let body_tag = candidates.find(|&free| self.body_tags_in_use.insert((to, free))).ok_or_else(|| {
                Error::invalid(format!("rank {to} has yet to receive {LAST_BODY_TAG} large messages, the limit"))
            })?;
            (self.last_body_tag, envelope.body_tag) = (body_tag, body_tag);
            // This send finishes only once the receiver has matched it, and from then on the tag can be used again.
            let action = Action::SendWhenAsked { to, tag: body_tag };
            self.start(permit, Purpose::SendBody { tag, to, body_tag }, action, buffer);
            self.send_envelope(permit, to, envelope, &[]);
        }
        Ok(())
    }

    fn send_envelope(&mut self, permit: &Permit, to: c_int, envelope: Envelope, enclosed: &[u8]) {
        let mut bytes = self.empty_vector();
        bytes.extend_from_slice(bytemuck::bytes_of(&envelope));
        bytes.extend_from_slice(enclosed);
        self.envelope_balance += 1;
        self.start(permit, Purpose::SendEnvelope(envelope.tag), Action::Send { to, tag: ENVELOPE_TAG }, bytes.into());
    }

    pub fn is_sending(&mut self, permit: &Permit, wanted: Tag) -> bool {
        let has_tag = |purpose: &Purpose| match *purpose {
            Purpose::SendEnvelope(tag) | Purpose::SendBody { tag, .. } => tag == wanted,
            _ => false,
        };
        if self.requests.purposes().any(has_tag) {
            self.test(permit);
        }
        let is_sending = self.requests.purposes().any(has_tag);
        self.sends_awaited |= is_sending;
        is_sending
    }

    /// Whether anything is in flight besides the standing receive.
    pub fn is_busy(&self) -> bool {
        self.requests.purposes().any(|purpose| !matches!(purpose, Purpose::Listen))
    }

    pub fn fetch(&mut self, permit: &Permit, id: FetchId) -> Result<Option<Buffer>> {
        if let Some(&Incoming::Announced(envelope)) = self.incoming.get(&id) {
            self.start_fetch(permit, id, envelope)?;
            self.incoming.insert(id, Incoming::Fetching);
        }
        self.progress(permit);
        match self.incoming.remove(&id) {
            Some(Incoming::Fetched(buffer)) => return Ok(Some(buffer)),
            Some(unfinished) => self.incoming.insert(id, unfinished),
            None => return Err(Error::invalid("the message has been fetched or discarded")),
        };
        Ok(None)
    }

    fn start_fetch(&mut self, permit: &Permit, id: FetchId, envelope: Envelope) -> Result<()> {
        let buffer = self.pool.lend(envelope.len_bytes as usize)?;
        self.start(
            permit,
            Purpose::Fetch(id),
            Action::Receive { from: envelope.source, tag: envelope.body_tag },
            buffer,
        );
        Ok(())
    }

    /// Makes no MPI call, so any thread may do it.
    pub fn discard(&mut self, id: FetchId) {
        if let Some(Incoming::Announced(envelope)) = self.incoming.remove(&id) {
            self.unwanted.push((id, envelope));
        }
    }

    /// Takes in everything that has arrived.
    fn progress(&mut self, permit: &Permit) {
        self.test(permit);
        while self.idle_listener.is_some() {
            self.test(permit);
        }
    }

    /// Lets MPI work once, which brings at most one envelope.
    pub fn test(&mut self, permit: &Permit) {
        if let Some(buffer) = self.idle_listener.take() {
            self.start(permit, Purpose::Listen, Action::ReceiveFromAny { tag: ENVELOPE_TAG }, buffer);
        }
        if !self.unwanted.is_empty() {
            self.fetch_unwanted(permit);
        }
        // SAFETY: by the permit.
        unsafe { self.requests.test(&mut self.done) };
        while let Some((purpose, buffer)) = self.done.pop() {
            self.finish(purpose, buffer);
        }
    }

    /// Even a body that nobody wants must be received, or its sender would wait. One for which there is no memory now
    /// stays in the list.
    fn fetch_unwanted(&mut self, permit: &Permit) {
        let mut unwanted = mem::take(&mut self.unwanted);
        unwanted.retain(|&(id, envelope)| self.start_fetch(permit, id, envelope).is_err());
        self.unwanted = unwanted;
    }

    fn finish(&mut self, purpose: Purpose, buffer: Buffer) {
        match purpose {
            Purpose::Listen => {
                self.open_envelope(&buffer);
                self.idle_listener = Some(buffer);
            }
            Purpose::SendEnvelope(_) => {
                self.recycle(buffer);
                self.activity += u64::from(mem::take(&mut self.sends_awaited));
            }
            Purpose::SendBody { to, body_tag, .. } => {
                self.body_tags_in_use.remove(&(to, body_tag));
                self.activity += u64::from(mem::take(&mut self.sends_awaited));
            }
            Purpose::Fetch(id) => {
                self.incoming.entry(id).and_modify(|incoming| *incoming = Incoming::Fetched(buffer));
                self.activity += 1;
            }
            Purpose::Census => self.census = Some(bytemuck::pod_read_unaligned(&buffer[8..])),
        }
    }

    fn open_envelope(&mut self, bytes: &[u8]) {
        let (envelope, enclosed) = bytes.split_at(ENVELOPE_BYTES);
        let envelope: Envelope = bytemuck::pod_read_unaligned(envelope);
        let (from, tag) = (envelope.source as usize, envelope.tag);
        self.envelope_balance -= 1;
        let notice = match envelope.body_tag {
            CLOSING => Notice::Closed(from),
            FIRST_HALF => {
                let mut message = self.empty_vector();
                message.reserve(2 * EAGER_BYTES);
                message.extend_from_slice(&enclosed[..envelope.len_bytes as usize]);
                self.first_halves.insert(from, message);
                return;
            }
            ENCLOSED => {
                let mut message = self.first_halves.remove(&from).unwrap_or_else(|| self.empty_vector());
                message.extend_from_slice(&enclosed[..envelope.len_bytes as usize]);
                Notice::Enclosed { from, tag, buffer: message.into() }
            }
            _ => {
                self.next_fetch_id += 1;
                self.incoming.insert(self.next_fetch_id, Incoming::Announced(envelope));
                Notice::Announced { from, tag, id: self.next_fetch_id }
            }
        };
        self.notice(notice);
    }

    /// Collective: drains the communicator and frees it. A message left in it could surface in a later communicator.
    ///
    /// `keep_waiting` is called between attempts, and may pause. If it says no, the communicator is leaked.
    pub fn close(mut self, permit: &Permit, mut keep_waiting: impl FnMut() -> bool) {
        let mut told = BTreeSet::new();
        // The first census ends when all ranks are here. Nobody sends after it, so the later ones can be believed.
        let mut censuses = 0;
        self.start_census(permit);
        loop {
            self.progress(permit);
            Vec::from_iter(self.incoming.keys().copied()).into_iter().for_each(|id| self.discard(id));
            for notice in mem::take(&mut self.notices) {
                if let Notice::Enclosed { from, .. } | Notice::Announced { from, .. } = notice
                    && censuses == 0
                    && told.insert(from)
                {
                    let envelope = Envelope { source: self.rank, body_tag: CLOSING, ..Envelope::zeroed() };
                    self.send_envelope(permit, from as c_int, envelope, &[]);
                }
            }
            if let Some(under_way) = self.census.take() {
                censuses += 1;
                if censuses == 1 || under_way != 0 {
                    self.start_census(permit);
                }
            }
            if !self.is_busy() && self.unwanted.is_empty() {
                // SAFETY: by the permit; only the standing receive is left, and no envelope is under way.
                return unsafe { self.requests.free() };
            }
            if !keep_waiting() {
                return;
            }
        }
    }

    fn start_census(&mut self, permit: &Permit) {
        self.start(permit, Purpose::Census, Action::Sum, Buffer::lent(Tally([self.envelope_balance, 0])));
    }
}

/// The two aligned integers of [`Action::Sum`].
struct Tally([i64; 2]);

impl std::ops::Deref for Tally {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        bytemuck::bytes_of(&self.0)
    }
}

impl std::ops::DerefMut for Tally {
    fn deref_mut(&mut self) -> &mut [u8] {
        bytemuck::bytes_of_mut(&mut self.0)
    }
}
