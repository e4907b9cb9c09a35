//! TensorBoard's event file: the numbers of the `log.jsonl` beside it, from which it is derived.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Context;
use prost::Message;
use serde_json::Value;

use crate::Result;
use crate::support::files;

/// TensorBoard reads the files that are named like this, in the order of their names.
const PREFIX: &str = "events.out.tfevents.";
const SUFFIX: &str = ".docstruct";

/// The fields of TensorBoard's `event.proto` that scalars need.
#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, tag = "3")]
    file_version: String,
    #[prost(message, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

const SESSION_START: i32 = 1;

impl Event {
    /// `None` for a line that belongs to no step or epoch.
    fn of_line(line: &Value, wall_time: f64) -> Option<Self> {
        let step = line["step"].as_i64().or(line["epoch"].as_i64())?;
        let stage = line["stage"].as_str()?;
        let group = line["probe"].as_str().map_or(stage.into(), |name| format!("{stage}/{name}"));
        let entries = line.as_object()?.iter();
        let values = entries
            .filter(|(key, _)| !["step", "epoch"].contains(&key.as_str()))
            .flat_map(|(key, value)| scalars(format!("{group}/{key}"), value))
            .collect();
        Some(Self { wall_time, step, summary: Some(Summary { values }), ..Self::default() })
    }

    /// In the TFRecord format: the length and the message, each with its checksum.
    fn record(&self) -> Vec<u8> {
        let checksum = |bytes: &[u8]| {
            crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
        };
        let message = self.encode_to_vec();
        let length = (message.len() as u64).to_le_bytes();
        [&length[..], &checksum(&length), &message, &checksum(&message)].concat()
    }
}

fn scalars(tag: String, value: &Value) -> Vec<Scalar> {
    match (value.as_object(), value.as_f64()) {
        (Some(table), _) => {
            table.iter().flat_map(|(key, inner)| scalars(format!("{tag}/{key}"), inner)).collect()
        }
        (_, Some(number)) => vec![Scalar { tag, simple_value: Some(number as f32) }],
        _ => Vec::new(),
    }
}

/// The event file for the log's `lines`. They have no clock times, so the last step ends `now`.
fn records(lines: &[Value], now: f64) -> Vec<u8> {
    let seconds = |line: &Value| line["seconds"].as_f64().unwrap_or(0.0);
    let mut wall_time = now - lines.iter().map(seconds).sum::<f64>();
    let mut events = vec![
        Event { wall_time, file_version: "brain.Event:2".into(), ..Event::default() },
        // Makes a running TensorBoard forget what it read from the file that this one replaces.
        Event {
            wall_time,
            session_log: Some(SessionLog { status: SESSION_START }),
            ..Event::default()
        },
    ];
    for line in lines {
        wall_time += seconds(line);
        events.extend(Event::of_line(line, wall_time));
    }
    events.iter().flat_map(Event::record).collect()
}

fn now() -> Result<f64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64())
}

/// The event files that docstruct wrote into `folder`.
pub(crate) fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let is_ours = |name: &str| name.starts_with(PREFIX) && name.ends_with(SUFFIX);
    entries
        .filter(|entry| is_ours(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect()
}

pub(crate) struct Events {
    file: File,
    path: PathBuf,
}

impl Events {
    /// Starts a file with all that `log` holds, in place of the earlier ones. It has a new name,
    /// since a running TensorBoard does not read a file twice.
    pub fn mirror(log: &Path) -> Result<Self> {
        let folder = log.parent().context("not a file name")?;
        // A crash may have torn a line, which is no reason to lose the run.
        let lines: Vec<_> =
            files::read_text(log)?.lines().flat_map(serde_json::from_str::<Value>).collect();
        let now = now()?;
        let path = folder.join(format!("{PREFIX}{now:.6}{SUFFIX}"));
        // Emptied and not deleted: TensorBoard's Python reader never moves on from a missing file.
        files_in(folder).iter().try_for_each(|earlier| files::write_text(earlier, ""))?;
        files::write_atomically(&path, |file| Ok(file.write_all(&records(&lines, now))?))?;
        let file = File::options().append(true).open(&path);
        Ok(Self { file: file.with_context(|| format!("cannot open {}", path.display()))?, path })
    }

    pub(super) fn append(&mut self, line: &Value) -> Result<()> {
        let Some(event) = Event::of_line(line, now()?) else { return Ok(()) };
        self.file
            .write_all(&event.record())
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixture;

    #[test]
    fn a_log_gives_the_bytes_that_tensorboard_writes() {
        let lines = files::read_json_lines(&fixture("expected/events-log.jsonl"), Ok).unwrap();
        assert_eq!(records(&lines, 1000.0), std::fs::read(fixture("expected/events.bin")).unwrap());
    }
}
