//! Messages and progress on stderr: a bar on a terminal, and a line now and then in a log file.

use std::collections::HashMap;
use std::io::Write;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressStyle};

use crate::support::progress::{self, Event};

const LOG_INTERVAL: Duration = Duration::from_secs(20);

static DISPLAY: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Shows docstruct's messages and progress bars on stderr, as the command line does.
pub fn report_to_stderr() {
    let bars = Mutex::new(HashMap::new());
    progress::listen(move |event| {
        let mut bars = bars.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            Event::Note(text) => write_line(text),
            Event::Warning(text) => write_line(&format!("warning: {text}")),
            Event::Progress { id, label, done, total, in_bytes, detail } => {
                let new = || Bar::new(label, done, total, in_bytes);
                bars.entry(id).or_insert_with(new).update(done, total, detail);
            }
            Event::ProgressEnd(id) => drop(bars.remove(&id)),
        }
    });
}

/// Hides the progress bars while `print` writes to the terminal.
pub(super) fn without_bars<T>(print: impl FnOnce() -> T) -> T {
    DISPLAY.suspend(print)
}

fn write_line(text: &str) {
    // A closed stderr is no reason to lose a run.
    without_bars(|| writeln!(std::io::stderr(), "{text}").ok());
}

struct Bar {
    bar: ProgressBar,
    /// The position at which this process began, from which the time left is estimated.
    start: u64,
    last_log_line: Instant,
}

impl Bar {
    fn new(label: &str, start: u64, total: u64, in_bytes: bool) -> Self {
        let amount = if in_bytes { "{bytes}/{total_bytes}" } else { "{pos}/{len}" };
        let template = format!("{{prefix}} [{{bar:20}}] {amount} {{wide_msg}}");
        let style = ProgressStyle::with_template(&template).expect("a valid template");
        let bar = ProgressBar::new(total).with_style(style.progress_chars("=> "));
        let bar = DISPLAY.add(bar.with_prefix(label.to_owned()).with_position(start));
        Self { bar, start, last_log_line: Instant::now() }
    }

    fn update(&mut self, done: u64, total: u64, detail: &str) {
        let mut message = detail.to_owned();
        if self.start < done && done < total {
            let left =
                self.bar.elapsed().mul_f64((total - done) as f64 / (done - self.start) as f64);
            let gap = if detail.is_empty() { "" } else { ", " };
            message += &format!("{gap}{} left", HumanDuration(left));
        }
        if self.bar.is_hidden() && self.last_log_line.elapsed() >= LOG_INTERVAL {
            write_line(&format!("{} {done}/{total} {message}", self.bar.prefix()));
            self.last_log_line = Instant::now();
        }
        self.bar.set_position(done);
        self.bar.set_message(message);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        DISPLAY.remove(&self.bar);
    }
}
