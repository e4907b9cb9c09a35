//! Calling into docstruct without the GIL, while Python still gets progress and Ctrl-C.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, Once, OnceLock, PoisonError};
use std::time::Duration;
use std::{mem, process, thread};

use docstruct::binding::{self, Failure};
use docstruct::host::{self, Event};
use pyo3::prelude::*;
use serde_json::{Value, json};

pyo3::import_exception!(docstruct._errors, Error);
pyo3::import_exception!(docstruct._errors, BadInput);

const POLL: Duration = Duration::from_millis(50);
/// As much as a main thread has, on which the command line works.
const STACK_BYTES: usize = 8 << 20;

/// The events that no waiting call has shown yet.
static EVENTS: Mutex<Vec<Value>> = Mutex::new(Vec::new());

fn listen() {
    host::listen(|event| {
        let event = match event {
            Event::Note(text) => json!({ "note": text }),
            Event::Warning(text) => json!({ "warning": text }),
            Event::Progress { id, label, done, total, in_bytes, detail, .. } => json!({
                "id": id, "label": label, "done": done, "total": total, "in_bytes": in_bytes, "detail": detail,
            }),
            Event::ProgressEnd(id) => json!({ "end": id }),
            _ => return,
        };
        EVENTS.lock().unwrap_or_else(PoisonError::into_inner).push(event);
    });
}

/// A notebook shows what the cell's own thread prints, so events are shown from there.
fn show_events(py: Python) -> PyResult<()> {
    let events = mem::take(&mut *EVENTS.lock().unwrap_or_else(PoisonError::into_inner));
    if !events.is_empty() {
        py.import("docstruct._progress")?.call_method1("show", (json!(events).to_string(),))?;
    }
    Ok(())
}

/// [`call`] for work that needs a model's thread or a pool of threads, which a fork leaves behind.
pub fn call_unforked<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> docstruct::Result<T> + Send + 'static,
) -> PyResult<T> {
    static PROCESS: OnceLock<u32> = OnceLock::new();
    if *PROCESS.get_or_init(process::id) != process::id() {
        return Err(Error::new_err(
            "this process was forked after docstruct had started its threads; use the start method \
             `spawn`, or a DataLoader with `num_workers=0`",
        ));
    }
    call(py, work)
}

/// Does `work` on a thread of its own, which `torch.no_grad` and `autocast` do not reach.
///
/// An exception such as `KeyboardInterrupt` asks the work to stop, and is raised once a run has
/// saved. A second one is raised at once.
pub fn call<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> docstruct::Result<T> + Send + 'static,
) -> PyResult<T> {
    static LISTENING: Once = Once::new();
    LISTENING.call_once(listen);
    let (should_stop, (reply, mut outcome)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
    let flag = should_stop.clone();
    thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        reply.send(host::interruptible(move || flag.load(SeqCst), || binding::guard(work))).ok()
    })?;
    let mut raised = None;
    loop {
        let waiting = &mut outcome;
        let received = py.detach(move || waiting.recv_timeout(POLL));
        if let Err(error) = py.check_signals().and_then(|()| show_events(py)) {
            if should_stop.swap(true, SeqCst) {
                return Err(error);
            }
            raised = Some(error);
        }
        let result = match received {
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => {
                Err(Error::new_err("the work's thread has stopped"))
            }
            Ok(result) => result.map_err(|Failure { message, is_bad_input }| match is_bad_input {
                true => BadInput::new_err(message),
                false => Error::new_err(message),
            }),
        };
        return raised.map_or(result, Err);
    }
}
