//! Notices when exact writes of short pieces are costing a program seconds.

use std::sync::Mutex;
use std::time::Duration;

use crate::engine::policy::SLOW_HOLES;
use crate::mutex::lock;

#[derive(Default)]
pub(in crate::engine) struct SlowHoles(Mutex<State>);

#[derive(Default)]
struct State {
    spent: Duration,
    listener: Option<Box<dyn FnOnce() + Send>>,
}

impl SlowHoles {
    pub(in crate::engine) fn listen(&self, listener: Box<dyn FnOnce() + Send>) {
        lock(&self.0).listener = Some(listener);
    }

    /// Adds time that such writes took, and calls the listener once there is enough of it.
    pub(super) fn add(&self, time: Duration) {
        let mut state = lock(&self.0);
        state.spent += time;
        if state.spent < SLOW_HOLES {
            return;
        }
        let listener = state.listener.take();
        drop(state);
        if let Some(listener) = listener {
            listener();
        }
    }
}
