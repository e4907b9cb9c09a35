//! `log.jsonl`: a line per step and per evaluation.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::Value;

use super::events::Events;
use crate::Result;
use crate::support::files;

pub(crate) const LOG_FILE: &str = "log.jsonl";

pub(super) struct Log {
    file: File,
    path: PathBuf,
    events: Events,
}

impl Log {
    pub fn create(path: &Path, first_lines: &str) -> Result<Self> {
        files::write_text(path, first_lines)?;
        Self::reopen(path, first_lines.len() as u64)
    }

    /// Drops what was logged after the last save, since those steps are taken again.
    pub fn reopen(path: &Path, bytes: u64) -> Result<Self> {
        let open = || -> std::io::Result<File> {
            let file = File::options().append(true).create(true).open(path)?;
            file.set_len(bytes.min(file.metadata()?.len()))?;
            Ok(file)
        };
        Ok(Self {
            file: open().with_context(|| format!("cannot open {}", path.display()))?,
            path: path.to_owned(),
            events: Events::mirror(path)?,
        })
    }

    pub fn append(&mut self, line: Value) -> Result<()> {
        self.file
            .write_all(format!("{line}\n").as_bytes())
            .with_context(|| format!("cannot write {}", self.path.display()))?;
        self.events.append(&line)
    }

    /// Flushes the log to disk, and returns its length in bytes.
    pub fn sync(&self) -> Result<u64> {
        self.file.sync_data().with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(self.file.metadata()?.len())
    }
}
