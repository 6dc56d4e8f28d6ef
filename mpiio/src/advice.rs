//! Tells the user, once in a job, which hint would spare it seconds.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fcoll::{Communicator, File, Result};

static HAS_SPOKEN: AtomicBool = AtomicBool::new(false);

/// Whether exact writes around holes have been slow on this rank.
pub struct SlowHoles(Arc<AtomicBool>);

impl SlowHoles {
    /// Rank 0 speaks at once, since the user may not wait for the call to end.
    pub fn watch(file: &File) -> Self {
        let is_slow = Arc::new(AtomicBool::new(false));
        let noticed = is_slow.clone();
        let path_on_rank_0 = (file.communicator().rank() == 0).then(|| file.path().to_owned());
        file.on_slow_holes(move || {
            noticed.store(true, Ordering::Relaxed);
            path_on_rank_0.as_deref().into_iter().for_each(speak);
        });
        Self(is_slow)
    }

    /// Lets rank 0 speak for the other ranks, of which there may be thousands. Collective.
    pub fn report(&self, comm: &Communicator, path: &Path) -> Result<()> {
        let speak_if = |is_slow: bool| is_slow.then_some(path).into_iter().for_each(speak);
        comm.agree("MPI_File_close", self.0.load(Ordering::Relaxed), |lower, higher| lower || higher, speak_if)
    }
}

fn speak(path: &Path) {
    if HAS_SPOKEN.swap(true, Ordering::Relaxed) {
        return;
    }
    let advice = format!(
        "fcoll: {}: writes of short pieces with holes between them are taking seconds, because each piece is a request. \
         If nothing else writes the file meanwhile, set the hint romio_ds_write=enable, or FCOLL_SOLE_WRITER=true.\n",
        path.display()
    );
    let _ = std::io::stderr().write_all(advice.as_bytes());
}
