//! Files from the Hugging Face hub, through the cache that its Python client uses too.
//! The cache comes first: a file that it has costs no request and no write.

use std::env;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, anyhow};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError};

use crate::Result;
use crate::support::error::{bad_input, require};
use crate::support::files;
use crate::support::progress::{Progress, note};

/// The cache folder of Python's client. The `hf_hub` crate would not expand `~`, and would use
/// `/tmp` if `HOME` is unset.
pub(crate) fn hub_cache() -> Result<PathBuf> {
    let places = [
        ("HF_HUB_CACHE", None),
        ("HUGGINGFACE_HUB_CACHE", None),
        ("HF_HOME", Some("hub")),
        ("XDG_CACHE_HOME", Some("huggingface/hub")),
    ];
    let chosen = places.into_iter().find_map(|(variable, below)| {
        let mut folder = PathBuf::from(env::var_os(variable).filter(|value| !value.is_empty())?);
        folder.extend(below);
        Some(folder)
    });
    let folder = chosen.unwrap_or_else(|| "~/.cache/huggingface/hub".into());
    match folder.strip_prefix("~") {
        Ok(rest) => Ok(dirs::home_dir().context("no home folder; set HF_HOME")?.join(rest)),
        Err(_) => Ok(folder),
    }
}

pub(super) fn is_offline() -> bool {
    let value = env::var("HF_HUB_OFFLINE").unwrap_or_default().to_lowercase();
    ["1", "true", "yes", "on"].contains(&value.as_str())
}

pub(super) const OFFLINE_REMEDY: &str =
    "HF_HUB_OFFLINE forbids a download; unset it, or give a folder as `encoder.checkpoint`";

/// A model on the hub, at a branch, tag or commit.
pub(super) struct Repository {
    /// As the user wrote it: `owner/model` or `owner/model@revision`.
    name: String,
    id: String,
    revision: String,
    cache: PathBuf,
    hint: String,
}

impl Repository {
    pub fn new(name: &str, hint: Option<&str>) -> Result<Self> {
        let (id, revision) = name.split_once('@').unwrap_or((name, "main"));
        require!(
            revision.split('/').all(|part| !matches!(part, "" | "." | "..")),
            "the checkpoint `{name}` needs a branch, tag or commit after its `@`"
        );
        Ok(Self {
            name: name.to_owned(),
            id: id.to_owned(),
            revision: revision.to_owned(),
            cache: hub_cache()?,
            hint: hint.map(|route| format!("\n{route}")).unwrap_or_default(),
        })
    }

    /// The cache's folder for the revision's commit. Downloads the first of `files` that the
    /// repository has, unless one is cached.
    pub fn snapshot(&self, files: &[&str]) -> Result<PathBuf> {
        let cached = files.iter().find_map(|file| self.cached(&self.revision, file));
        let path = match cached {
            Some(path) => path,
            None => {
                let mut outcome = self.download(&self.revision, files[0])?;
                for file in &files[1..] {
                    if let Err(HFError::EntryNotFound { .. }) = outcome {
                        outcome = self.download(&self.revision, file)?.or(outcome);
                    }
                }
                outcome.map_err(|error| self.explain(&error))?
            }
        };
        Ok(path.parent().context("the hub's cache has no folder")?.to_owned())
    }

    /// Fetches `file` from the commit of `snapshot`. `None` if the repository lacks it.
    pub fn file(&self, snapshot: &Path, file: &str) -> Result<Option<PathBuf>> {
        let commit = snapshot.file_name().unwrap_or_default().to_string_lossy();
        // Both the Rust and the Python client record here which files a commit lacks.
        if snapshot.join("../../.no_exist").join(&*commit).join(file).exists() {
            return Ok(None);
        }
        match self.download(&commit, file)? {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => Ok(None),
            Err(error) => Err(self.explain(&error)),
        }
    }

    /// The name of the repository's folder in the cache.
    fn folder_name(&self) -> String {
        format!("models--{}", self.id.replace('/', "--"))
    }

    fn cached(&self, revision: &str, file: &str) -> Option<PathBuf> {
        let folder = self.cache.join(self.folder_name());
        // A commit has no entry under `refs`.
        let commit = fs::read_to_string(folder.join("refs").join(revision));
        let commit = commit.as_deref().unwrap_or(revision).trim();
        Some(folder.join("snapshots").join(commit).join(file)).filter(|path| path.exists())
    }

    /// The outer error is a local failure, and the inner one is the hub's response.
    fn download(&self, revision: &str, file: &str) -> Result<hf_hub::HFResult<PathBuf>> {
        if is_offline() {
            return Ok(Err(HFError::LocalEntryNotFound { path: file.to_owned() }));
        }
        let label = format!("{} {file}", self.name);
        let wait = || note(format!("waiting for another process that downloads {label}"));
        let _lock = self.lock(wait)?;
        if let Some(path) = self.cached(revision, file) {
            return Ok(Ok(path));
        }
        let (owner, model) = hf_hub::split_id(&self.id);
        let client = HFClient::builder().cache_dir(&self.cache).build_sync();
        let client = client.context("cannot set up the hub's client")?.model(owner, model);
        loop {
            let request = client.download_file().filename(file).revision(revision);
            let bar = DownloadBar { label: label.clone(), progress: Mutex::new(None) };
            match request.progress(bar).send() {
                // `hf_hub` waits only ten seconds for a download by Python's client.
                Err(HFError::CacheLockTimeout { .. }) => wait(),
                outcome => return Ok(outcome),
            }
        }
    }

    /// Locks the repository's cache. `hf_hub` locks a file's contents but not the links and
    /// references to them, and a sweep's jobs all start at once.
    fn lock(&self, on_wait: impl Fn()) -> Result<File> {
        let folder = self.cache.join(".locks").join(self.folder_name());
        files::create_folder(&folder)?;
        let path = folder.join("docstruct.lock");
        let attempt = || -> std::io::Result<File> {
            // In a shared cache, the lock file may belong to another user.
            let file = File::create(&path).or_else(|error| File::open(&path).or(Err(error)))?;
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                on_wait();
            }
            file.lock()?;
            Ok(file)
        };
        attempt().with_context(|| format!("cannot lock {}", path.display()))
    }

    fn explain(&self, error: &HFError) -> anyhow::Error {
        let Self { name, hint, .. } = self;
        match error {
            HFError::AuthRequired { .. }
            | HFError::Forbidden { .. }
            | HFError::RepoNotFound { .. }
            | HFError::RevisionNotFound { .. }
            | HFError::EntryNotFound { .. } => bad_input!(
                "the hub refused the checkpoint `{name}`, and there is no folder of that name: {error}\n\
                 Check the name and any revision, set HF_TOKEN if it is private, or give a folder as `encoder.checkpoint`.{hint}"
            ),
            HFError::LocalEntryNotFound { .. } => anyhow!(
                "the checkpoint `{name}` is not in the hub's cache, and {OFFLINE_REMEDY}{hint}"
            ),
            _ => anyhow!(
                "cannot get the checkpoint `{name}` from the hub: {error}\n\
                 Run the command again, or give a folder as `encoder.checkpoint`.{hint}"
            ),
        }
    }
}

struct DownloadBar {
    label: String,
    progress: Mutex<Option<Progress>>,
}

impl ProgressHandler for DownloadBar {
    fn on_progress(&self, event: &ProgressEvent) {
        let (ProgressEvent::Download(event), Ok(mut progress)) = (event, self.progress.lock())
        else {
            return;
        };
        let done = match event {
            DownloadEvent::Start { total_bytes, .. } => {
                return *progress = Some(Progress::bytes(&self.label, *total_bytes));
            }
            DownloadEvent::Progress { files } => {
                files.iter().map(|file| file.bytes_completed).sum()
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => *bytes_completed,
            DownloadEvent::Complete => return *progress = None,
        };
        if let Some(progress) = &*progress {
            progress.update(done, "");
        }
    }
}
