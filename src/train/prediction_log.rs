//! A pass over many examples that keeps each result on disk, so that none is computed twice.

use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::support::progress::{Progress, note};
use crate::support::{files, interrupt, ranks};

/// How many results each rank computes before they are written. More would balance better, but
/// a kill loses them.
const ROUND_PER_RANK: usize = 16;

/// A JSON line per result. Its owner must delete it when the weights that gave them change.
pub(crate) struct PredictionLog<'a> {
    path: PathBuf,
    after_each: Option<&'a mut dyn FnMut() -> Result<()>>,
}

impl<'a> PredictionLog<'a> {
    pub fn new(path: PathBuf) -> Self {
        Self { path, after_each: None }
    }

    /// Calls `action` after each newly computed result.
    pub(super) fn after_each(self, action: &'a mut dyn FnMut() -> Result<()>) -> Self {
        Self { after_each: Some(action), ..self }
    }

    /// The results for `0..total`: those on disk, and the others from `compute`. Ranks divide those
    /// by their `tokens`.
    pub fn complete<T: Serialize + DeserializeOwned>(
        mut self,
        label: &str,
        total: usize,
        tokens: impl Fn(usize) -> usize,
        compute: impl Fn(usize) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (cannot_write, mut file) = (format!("cannot write {}", self.path.display()), None);
        let mut results = ranks::lead(|| {
            let (own, results) = self.open(total).context(cannot_write.clone())?;
            file = Some(own);
            Ok(results)
        })?;
        if !results.is_empty() {
            note(format!("{label}: continuing after {} of {total}", results.len()));
        }
        let progress = Progress::counting(label, results.len(), total);
        let round = ranks::own().map_or(1, |rank| ROUND_PER_RANK * rank.count);
        while results.len() < total {
            let next = results.len()..total.min(results.len() + round);
            for result in
                ranks::map(next, &tokens, |index| interrupt::check().and_then(|()| compute(index)))?
            {
                if let Some(file) = &mut file {
                    let line = serde_json::to_string(&result)? + "\n";
                    file.write_all(line.as_bytes()).with_context(|| cannot_write.clone())?;
                }
                results.push(result);
            }
            progress.update(results.len() as u64, "");
            self.after_each.as_mut().map_or(Ok(()), |action| action())?;
        }
        Ok(results)
    }

    /// Cuts the file off at the first line that a crash has torn.
    fn open<T: DeserializeOwned>(&self, total: usize) -> Result<(File, Vec<T>)> {
        files::create_folder(self.path.parent().context("not a file name")?)?;
        let mut file = File::options().read(true).append(true).create(true).open(&self.path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let parse = |line: &[u8]| {
            Some((line.len(), serde_json::from_slice::<T>(line.strip_suffix(b"\n")?).ok()?))
        };
        let lines = bytes.split_inclusive(|&byte| byte == b'\n');
        let (lengths, results): (Vec<_>, _) = lines.take(total).map_while(parse).unzip();
        file.set_len(lengths.iter().sum::<usize>() as u64)?;
        Ok((file, results))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::fs;

    use super::*;

    #[test]
    fn cut_off_at_any_byte_it_gives_the_same_results_and_computes_only_the_lost_ones() {
        let folder = tempfile::tempdir().unwrap();
        let (path, computed) = (folder.path().join("dev.jsonl"), Cell::new(0));
        let complete = || {
            let seventh = |index| {
                computed.set(computed.get() + 1);
                Ok(index as f64 / 7.0)
            };
            PredictionLog::new(path.clone()).complete("sevenths", 3, |_| 1, seventh).unwrap()
        };
        complete();
        let whole = fs::read_to_string(&path).unwrap();
        for length in 0..=whole.len() {
            fs::write(&path, &whole[..length]).unwrap();
            computed.set(0);
            assert_eq!(complete(), [0.0, 1.0 / 7.0, 2.0 / 7.0]);
            assert_eq!(computed.get(), whole[length..].matches('\n').count());
            assert_eq!(fs::read_to_string(&path).unwrap(), whole);
        }
    }
}
