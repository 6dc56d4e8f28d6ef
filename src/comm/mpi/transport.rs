//! The MPI transport: guards a [`Link`] against the wrong thread and the wrong time, and waits on it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::finalize::FinalizeHook;
use super::functions::Handle;
use super::library::Library;
use super::link::{FetchId, Link, Notice, Permit};
use super::setup::{self, Access};
use crate::Result;
use crate::comm::deadline::Deadline;
use crate::comm::pool::Pool;
use crate::comm::ranks::check_rank;
use crate::comm::spin::Spinner;
use crate::comm::{Arrival, Body, Buffer, Fetch, Tag, Transport};
use crate::mutex::lock;

/// MPI offers no wait that both sleeps and times out. So a rank polls: eagerly for this long, then between naps.
const EAGER: Duration = Duration::from_millis(3);
const IDLE_NAP: Duration = Duration::from_millis(1);
/// Transfers move only while both ends poll.
const BUSY_NAP: Duration = Duration::from_micros(50);
/// A poll that takes longer than this has let another rank run on the core, as Open MPI's do on a crowded node.
const LONGEST_ATTEMPT: Duration = Duration::from_micros(2);
/// How long a panicking rank waits for the others to close. It must get to exit, so that the launcher ends the job.
const PANIC_CLOSE: Duration = Duration::from_secs(2);

/// The transport over a duplicate of an MPI communicator. Dropping it is collective.
pub struct MpiTransport {
    shared: Arc<Shared>,
    hook: Option<FinalizeHook>,
    pool: Arc<Pool>,
    rank: usize,
    nodes: Vec<u32>,
    allows_worker_threads: bool,
    spinner: Spinner,
}

struct Shared {
    mpi: Arc<Library>,
    access: Access,
    /// `None` once closed. Every MPI call is made under this lock.
    link: Mutex<Option<Link>>,
    activity: AtomicU64,
    dropping_thread: OnceLock<ThreadId>,
    /// Each background save or append has a clone, and `MPI_Finalize` waits for those to go.
    holds: Arc<()>,
}

impl Shared {
    fn permit(&self) -> Result<Permit> {
        self.access.check(&self.mpi)?;
        // SAFETY: the thread level allows this thread. MPI is not finalised, and cannot be while the caller holds the
        // lock: the hook takes it first, or else the caller of `unguarded` has promised.
        Ok(unsafe { Permit::new() })
    }

    fn with_link<R>(&self, action: impl FnOnce(&mut Link, &Permit) -> R) -> Result<R> {
        let mut link = lock(&self.link);
        let link = link.as_mut().ok_or_else(setup::finalized)?;
        let result = action(link, &self.permit()?);
        self.activity.store(link.activity, Ordering::Release);
        Ok(result)
    }

    fn close(&self, hook: Option<FinalizeHook>) {
        let mut guard = lock(&self.link);
        // A thread that may not call MPI leaves the link open. The hook in `MPI_Finalize` closes it, or else it leaks.
        let Ok(permit) = self.permit() else { return };
        let Some(link) = guard.take() else { return };
        let (start, deadline) = (Instant::now(), Deadline::after(thread::panicking().then_some(PANIC_CLOSE)));
        link.close(&permit, || {
            pause(start, IDLE_NAP);
            !deadline.has_passed()
        });
        hook.into_iter().for_each(|hook| hook.remove(&self.mpi, &permit));
    }
}

/// All the transports of a process share their buffers, as the MPI-IO library has one for each open file.
fn process_pool() -> Arc<Pool> {
    static POOL: Mutex<Weak<Pool>> = Mutex::new(Weak::new());
    let mut shared = lock(&POOL);
    let pool = shared.upgrade().unwrap_or_else(|| Pool::new(1));
    *shared = Arc::downgrade(&pool);
    pool
}

fn pause(waiting_since: Instant, longest_nap: Duration) {
    match waiting_since.elapsed() {
        waited if waited < EAGER => thread::yield_now(),
        waited => thread::sleep(longest_nap.min(waited / 32)),
    }
}

impl MpiTransport {
    /// Collective: a transport that `MPI_Finalize` closes if it is still open.
    ///
    /// # Safety
    /// `comm` is a live communicator, if MPI is live.
    pub(super) unsafe fn guarded(mpi: Arc<Library>, comm: Handle) -> Result<Self> {
        let access = Access::determine(&mpi, false)?;
        // SAFETY: the hook below takes the place of a promise about finalising.
        let mut transport = unsafe { Self::connect(Arc::clone(&mpi), comm, access) }?;
        let shared = Arc::clone(&transport.shared);
        // MPI also runs the hook when the drop removes it. That thread has closed the link and still holds its lock.
        let close = Box::new(move || {
            if shared.dropping_thread.get() != Some(&thread::current().id()) {
                while Arc::strong_count(&shared.holds) > 1 {
                    thread::sleep(IDLE_NAP);
                }
                shared.close(None);
            }
        });
        transport.hook = Some(transport.shared.with_link(|_, permit| FinalizeHook::install(&mpi, permit, close))?);
        Ok(transport)
    }

    /// Collective: a transport that stays usable inside the callbacks of `MPI_Finalize`.
    ///
    /// # Safety
    /// As for [`from_c`](super::from_c).
    pub(super) unsafe fn unguarded(mpi: Arc<Library>, comm: Handle) -> Result<Self> {
        let access = Access::of_live(&mpi, comm)?;
        // SAFETY: by the caller's promises.
        unsafe { Self::connect(mpi, comm, access) }
    }

    /// # Safety
    /// `comm` is live or null, and `access` was just determined on this thread.
    unsafe fn connect(mpi: Arc<Library>, comm: Handle, access: Access) -> Result<Self> {
        // SAFETY: determining `access` showed that this thread may call MPI.
        let duplicate = unsafe { setup::duplicate(&mpi, comm, access) }?;
        let setup::Duplicate { handle, rank, nodes, allows_worker_threads } = duplicate;
        let pool = process_pool();
        let link = Mutex::new(Some(Link::new(Arc::clone(&mpi), handle, rank, Arc::clone(&pool))));
        let shared = Arc::new(Shared {
            mpi,
            access,
            link,
            activity: AtomicU64::new(0),
            dropping_thread: OnceLock::new(),
            holds: Arc::default(),
        });
        let cores = crate::comm::machine_cores();
        let spinner = Spinner::new(rank, nodes.iter().filter(|&&node| node == nodes[rank]).count(), cores);
        Ok(Self { shared, hook: None, pool, rank, nodes, allows_worker_threads, spinner })
    }
}

impl Transport for MpiTransport {
    fn name(&self) -> &'static str {
        "mpi"
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.nodes.len()
    }

    fn node_of(&self, rank: usize) -> usize {
        self.nodes[rank] as usize
    }

    fn allows_worker_threads(&self) -> bool {
        self.allows_worker_threads
    }

    fn hold_open(&self) -> Option<Arc<()>> {
        Some(Arc::clone(&self.shared.holds))
    }

    fn lend(&self, len_bytes: usize) -> Result<Buffer> {
        self.pool.lend(len_bytes)
    }

    fn send(&self, to: usize, tag: Tag, buffer: Buffer) -> Result<()> {
        check_rank(to, self.size())?;
        self.shared.with_link(|link, permit| link.send(permit, to, tag, buffer))?
    }

    fn is_sending(&self, tag: Tag) -> bool {
        self.shared.with_link(|link, permit| link.is_sending(permit, tag)).unwrap_or(false)
    }

    fn poll(&self, arrivals: &mut Vec<Arrival>) -> Result<()> {
        let arrival = |notice| match notice {
            Notice::Enclosed { from, tag, buffer } => Arrival::Message { from, tag, body: Body::Here(buffer) },
            Notice::Announced { from, tag, id } => {
                let body = Body::Remote(Box::new(Announced { shared: Arc::clone(&self.shared), id }));
                Arrival::Message { from, tag, body }
            }
            Notice::Closed(rank) => Arrival::Closed(rank),
        };
        self.shared.with_link(|link, permit| {
            // What has been found is handed over at once: where ranks outnumber cores, MPI gives up the core whenever
            // it finds nothing more.
            if link.notices.is_empty() {
                link.test(permit);
            }
            arrivals.extend(link.notices.drain(..).map(arrival));
        })
    }

    fn activity(&self) -> u64 {
        self.shared.activity.load(Ordering::Acquire)
    }

    fn wait(&self, seen_activity: u64, timeout: Option<Duration>) {
        let deadline = Deadline::after(timeout);
        // How long to nap, or `None` if there is news. An error is news too: the caller's next poll reports it.
        let attempt = || {
            let attempt = self.shared.with_link(|link, permit| {
                link.test(permit);
                (link.activity == seen_activity).then(|| if link.is_busy() { BUSY_NAP } else { IDLE_NAP })
            });
            attempt.ok().flatten()
        };
        if !self.spinner.is_crowded() && self.spinner.spin_until(deadline, || attempt().is_none()) {
            return;
        }
        let start = Instant::now();
        let mut attempted_at = start;
        while let Some(nap) = attempt().filter(|_| !deadline.has_passed()) {
            let has_mpi_yielded = attempted_at.elapsed() > LONGEST_ATTEMPT;
            if !has_mpi_yielded || start.elapsed() >= EAGER {
                pause(start, nap.min(deadline.remaining()));
            }
            attempted_at = Instant::now();
        }
    }
}

impl Drop for MpiTransport {
    fn drop(&mut self) {
        if self.shared.access.check(&self.shared.mpi).is_ok() {
            self.shared.dropping_thread.get_or_init(|| thread::current().id());
            self.shared.close(self.hook.take());
        }
    }
}

/// A long message that is still with its sender.
struct Announced {
    shared: Arc<Shared>,
    id: FetchId,
}

impl Fetch for Announced {
    fn poll(&mut self) -> Result<Option<Buffer>> {
        self.shared.with_link(|link, permit| link.fetch(permit, self.id))?
    }
}

impl Drop for Announced {
    fn drop(&mut self) {
        if let Some(link) = lock(&self.shared.link).as_mut() {
            link.discard(self.id);
        }
    }
}
