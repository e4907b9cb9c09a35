//! Requests to stop, from Ctrl-C, SIGTERM or a host, which training answers by saving first.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::error::Result;

/// While this is set, a signal ends the process as usual. Every signal sets it, so a second one
/// kills.
static FATAL: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| Arc::new(AtomicBool::new(true)));
static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

type StopCheck = Rc<dyn Fn() -> bool>;

thread_local! {
    /// The host's check for the innermost [`interruptible`] on this thread.
    static HOST_CHECK: RefCell<Option<StopCheck>> = const { RefCell::new(None) };
}

/// The error of work that was asked to stop.
#[derive(Debug, thiserror::Error)]
#[error("interrupted; the same command continues from there")]
pub(crate) struct Interrupted;

/// Handles SIGINT and SIGTERM. Only the command line calls this: a library leaves signals to its
/// host. A rank may get one signal from both its launcher and Slurm, so it takes no second as a kill.
pub(crate) fn install(second_kills: bool) -> Result<()> {
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, FATAL.clone())?;
        if second_kills {
            flag::register(signal, FATAL.clone())?;
        }
        flag::register(signal, REQUESTED.clone())?;
    }
    Ok(())
}

/// Calls `work`, in which [`run`](crate::run()) asks `should_stop` between examples.
///
/// Once the answer is true, the run saves its state and returns an error, and the same call
/// continues it later. `should_stop` is called on this thread only, and has no effect on other
/// threads or on later work.
pub fn interruptible<T>(should_stop: impl Fn() -> bool + 'static, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<StopCheck>);
    impl Drop for Restore {
        fn drop(&mut self) {
            HOST_CHECK.set(self.0.take());
        }
    }
    // A host such as Python reports each Ctrl-C only once.
    let is_stopped = Cell::new(false);
    let check = move || {
        is_stopped.set(is_stopped.get() || should_stop());
        is_stopped.get()
    };
    let _restore = Restore(HOST_CHECK.replace(Some(Rc::new(check))));
    work()
}

/// Runs `work`, during which a first signal only makes [`check`] fail.
pub(crate) fn deferred<T>(work: impl FnOnce() -> T) -> T {
    FATAL.store(false, SeqCst);
    let result = work();
    FATAL.store(true, SeqCst);
    result
}

/// Makes [`check`] fail from now on, without counting as a signal.
pub(crate) fn request() {
    REQUESTED.store(true, SeqCst);
}

/// Fails with [`Interrupted`] if the work should stop. Call it on the thread that started the work.
pub(crate) fn check() -> Result<()> {
    let host_check = HOST_CHECK.with_borrow(Clone::clone);
    let should_stop = REQUESTED.load(SeqCst) || host_check.is_some_and(|check| check());
    if should_stop { Err(Interrupted.into()) } else { Ok(()) }
}
