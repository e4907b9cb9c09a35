//! Results on stdout. The work goes on if the reader closes the pipe early, as `head` does.

use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Context;
use serde::Serialize;

use super::stderr::without_bars;
use crate::Result;
use crate::support::terminal;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Whether the reader has closed the pipe.
pub(super) fn is_closed() -> bool {
    IS_CLOSED.load(Relaxed)
}

/// Prints `text` and a line end, without escape sequences.
pub(super) fn print(text: &str) -> Result<()> {
    let text = terminal::printable(text);
    match without_bars(|| writeln!(std::io::stdout(), "{}", text.trim_end())) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => IS_CLOSED.store(true, Relaxed),
        written => written.context("cannot write to stdout")?,
    }
    Ok(())
}

pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    print(&terminal::printable_json(&serde_json::to_string_pretty(value)?))
}

pub(super) fn print_json_line(value: &impl Serialize) -> Result<()> {
    print(&terminal::printable_json(&serde_json::to_string(value)?))
}
