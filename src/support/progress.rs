//! Messages and progress, which go to the listener of the process, if it has one.

use std::cell::Cell;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{secrets, terminal};

/// How many warnings are kept for a listener that is yet to come.
const MAX_PENDING_WARNINGS: usize = 100;

/// Something that docstruct reports while it works. Messages hold no credentials and no terminal
/// escape sequences.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A line of the log, such as the size of the data or a score on dev.
    Note(&'a str),
    /// Something that may make a result wrong or the work slow.
    Warning(&'a str),
    /// A long operation has started or moved on.
    #[non_exhaustive]
    Progress {
        /// The same in all events of one operation. Operations may overlap.
        id: u64,
        /// The operation's name, such as `train` or `download`.
        label: &'a str,
        /// How much is done. A continued run does not start at 0.
        done: u64,
        /// How much there is to do in all.
        total: u64,
        /// Whether `done` and `total` count bytes, and not steps or examples.
        in_bytes: bool,
        /// The latest figures, such as the loss. May be empty.
        detail: &'a str,
    },
    /// The operation with this id has ended, whether or not it succeeded.
    ProgressEnd(u64),
}

struct Reporting {
    listener: Option<Arc<Listener>>,
    /// Warnings from before the first listener. Some are given only once per process.
    pending_warnings: Vec<String>,
}

type Listener = dyn Fn(Event) + Send + Sync;

fn reporting() -> MutexGuard<'static, Reporting> {
    static REPORTING: Mutex<Reporting> =
        Mutex::new(Reporting { listener: None, pending_warnings: Vec::new() });
    REPORTING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sends the events of the whole process to `listener`, in place of any earlier listener. It is
/// called on whichever thread does the work. The first listener also gets the warnings so far.
pub fn listen(listener: impl Fn(Event) + Send + Sync + 'static) {
    let listener: Arc<Listener> = Arc::new(listener);
    let mut state = reporting();
    let _earlier = state.listener.replace(listener.clone());
    let pending = std::mem::take(&mut state.pending_warnings);
    drop(state);
    pending.iter().for_each(|text| listener(Event::Warning(text)));
}

fn send(event: Event) {
    let mut state = reporting();
    if let Some(listener) = state.listener.clone() {
        // The listener may wait for a lock of its own, such as Python's.
        drop(state);
        listener(event);
    } else if let Event::Warning(text) = event
        && state.pending_warnings.len() < MAX_PENDING_WARNINGS
    {
        state.pending_warnings.push(text.to_owned());
    }
}

/// Reports a message. One that starts with `warning: ` becomes an [`Event::Warning`].
pub(crate) fn note(message: impl Display) {
    if !IS_QUIET.get() {
        let text = secrets::redact_message(&terminal::printable(&message.to_string()));
        send(text.strip_prefix("warning: ").map_or(Event::Note(&text), Event::Warning));
    }
}

thread_local!(static IS_QUIET: Cell<bool> = const { Cell::new(false) });

/// Drops this thread's messages during `work`. Other threads may be doing other work for the host,
/// so their messages still arrive, as does all progress.
pub(crate) fn quietly<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_QUIET.set(self.0);
        }
    }
    let _restore = Restore(IS_QUIET.replace(true));
    work()
}

/// A long operation, which ends when this is dropped.
pub(crate) struct Progress {
    id: u64,
    label: String,
    total: u64,
    in_bytes: bool,
}

impl Progress {
    pub fn counting(label: impl Display, done: usize, total: usize) -> Self {
        Self::start(label, done as u64, total as u64, false)
    }

    pub fn bytes(label: impl Display, total: u64) -> Self {
        Self::start(label, 0, total, true)
    }

    fn start(label: impl Display, done: u64, total: u64, in_bytes: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let progress = Self { id, label: label.to_string(), total, in_bytes };
        progress.update(done, "");
        progress
    }

    pub fn update(&self, done: u64, detail: &str) {
        let Self { id, ref label, total, in_bytes } = *self;
        send(Event::Progress { id, label, done, total, in_bytes, detail });
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        send(Event::ProgressEnd(self.id));
    }
}
