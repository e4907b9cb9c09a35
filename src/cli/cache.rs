use indicatif::{HumanBytes, HumanDuration};
use itertools::Itertools;

use super::print;
use crate::Result;
use crate::support::cache::inventory::{self, Entry};
use crate::support::error::require;
use crate::support::{files, wording};

#[derive(clap::Subcommand)]
pub(super) enum CacheCommand {
    /// Show each entry with its size, its last use and what it holds
    List,
    /// Delete entries, except those that a running process uses and unfinished trainings
    Clear {
        /// Names as `list` shows them, or prefixes of them, such as `download` [default: all]
        #[arg(value_name = "ENTRY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        names: Vec<String>,
        /// Also delete unfinished trainings, which otherwise go only if they are named
        #[arg(long)]
        all: bool,
    },
}

impl CacheCommand {
    pub fn execute(self) -> Result<()> {
        let entries = inventory::entries()?;
        match self {
            Self::List => list(&entries),
            Self::Clear { names, all } => clear(&entries, &names, all),
        }
    }
}

fn size(entry: &Entry) -> u64 {
    inventory::file_sizes(&entry.folder).iter().sum()
}

fn list(entries: &[Entry]) -> Result<()> {
    let sizes = entries.iter().map(size).collect_vec();
    for (entry, &bytes) in entries.iter().zip(&sizes) {
        let last_use =
            entry.time_since_last_use().map(|time| format!("{} ago", HumanDuration(time)));
        let unfinished = entry.is_unfinished().then(|| "unfinished".to_owned());
        let status =
            entry.keep_reason().map(|reason| reason.to_string()).or(unfinished).or(last_use);
        let (bytes, status) = (HumanBytes(bytes).to_string(), status.unwrap_or_default());
        print(&format!("{:<25}  {bytes:>11}  {status:<14}  {}", entry.name, entry.about()))?;
    }
    print(&format!("{} in {}", HumanBytes(sizes.iter().sum()), files::cache_root()?.display()))
}

fn clear(entries: &[Entry], names: &[String], all: bool) -> Result<()> {
    for name in names {
        require!(
            entries.iter().any(|entry| entry.name.starts_with(name)),
            "the cache has no entry `{name}`, so nothing was deleted; {}",
            wording::suggest(name, entries.iter().map(|entry| &entry.name))
        );
    }
    inventory::delete_leftovers()?;
    let is_named =
        |entry: &&Entry| names.is_empty() || names.iter().any(|name| entry.name.starts_with(name));
    let (mut lines, mut freed) = (Vec::new(), 0);
    for entry in entries.iter().filter(is_named) {
        if names.is_empty() && !all && entry.keep_reason().is_none() && entry.is_unfinished() {
            let name = &entry.name;
            lines.push(format!(
                "kept     {name}: its training is unfinished; name it, or add `--all`"
            ));
            continue;
        }
        let bytes = size(entry);
        lines.push(match entry.delete()? {
            Some(reason) => format!("kept     {}: it is {reason}", entry.name),
            None => {
                freed += bytes;
                format!("deleted  {}", entry.name)
            }
        });
    }
    lines.push(format!("freed {} in {}", HumanBytes(freed), files::cache_root()?.display()));
    print(&lines.join("\n"))
}
