//! Results on stdout. A reader that stops early, such as `head`, stops no work.

use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Context;
use serde::Serialize;

use crate::Result;
use crate::support::terminal;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Whether the reader has gone.
pub(super) fn is_closed() -> bool {
    IS_CLOSED.load(Relaxed)
}

/// Prints `text` as lines, without escape sequences.
pub(super) fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{}", terminal::printable(text).trim_end()) {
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
