//! Progress on stderr: a bar on a terminal, and a line now and then in a log file.

use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressStyle};

use super::{secrets, terminal};

const LOG_INTERVAL: Duration = Duration::from_secs(20);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes a message to stderr, without credentials and escape sequences.
pub(crate) fn note(message: impl Display) {
    let message = secrets::redact_message(&terminal::printable(&message.to_string()));
    // A closed stderr is no reason to lose a run.
    if !IS_QUIET.load(Relaxed) {
        BARS.suspend(|| writeln!(std::io::stderr(), "{message}").ok());
    }
}

static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// Drops the notes of all threads during `work`. Bars are still shown.
pub(crate) fn quietly<T>(work: impl FnOnce() -> T) -> T {
    let before = IS_QUIET.swap(true, Relaxed);
    let result = work();
    IS_QUIET.store(before, Relaxed);
    result
}

pub(crate) struct Progress {
    bar: ProgressBar,
    /// Where this process began, which is not 0 in a continued run.
    start: u64,
    last_line: Mutex<Instant>,
}

impl Progress {
    pub fn counting(label: impl Display, done: usize, total: usize) -> Self {
        Self::new(label, done as u64, total as u64, "{pos}/{len}")
    }

    pub fn bytes(label: impl Display, total: u64) -> Self {
        Self::new(label, 0, total, "{bytes}/{total_bytes}")
    }

    fn new(label: impl Display, start: u64, total: u64, amount: &str) -> Self {
        let template = format!("{{prefix}} [{{bar:20}}] {amount} {{wide_msg}}");
        let style = ProgressStyle::with_template(&template).expect("a valid template");
        let bar = ProgressBar::new(total).with_style(style.progress_chars("=> "));
        let bar = BARS.add(bar.with_prefix(label.to_string()).with_position(start));
        bar.tick();
        Self { bar, start, last_line: Mutex::new(Instant::now()) }
    }

    /// Hides the bar while `print` writes to the terminal.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        BARS.suspend(print)
    }

    /// Moves to `done`, and shows `detail` and the time left.
    pub fn update(&self, done: u64, detail: &str) {
        let total = self.bar.length().unwrap_or(0);
        let mut message = detail.to_owned();
        if self.start < done && done < total {
            let left =
                self.bar.elapsed().mul_f64((total - done) as f64 / (done - self.start) as f64);
            let gap = if detail.is_empty() { "" } else { ", " };
            message += &format!("{gap}{} left", HumanDuration(left));
        }
        if self.bar.is_hidden()
            && let Ok(mut last_line) = self.last_line.lock()
            && last_line.elapsed() >= LOG_INTERVAL
        {
            note(format!("{} {done}/{total} {message}", self.bar.prefix()));
            *last_line = Instant::now();
        }
        self.bar.set_position(done);
        self.bar.set_message(message);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        BARS.remove(&self.bar);
    }
}
