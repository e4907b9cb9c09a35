//! Files from the Hugging Face hub, through the cache that its Python client uses too.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, anyhow};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError, HFRepositorySync, RepoTypeModel};

use crate::Result;
use crate::support::error::bad_input;
use crate::support::progress::Progress;

pub(super) struct Repository {
    name: String,
    client: HFRepositorySync<RepoTypeModel>,
    other_route: String,
}

impl Repository {
    pub fn new(name: &str, other_route: Option<&str>) -> Result<Self> {
        let (owner, model) = hf_hub::split_id(name);
        let client =
            HFClientSync::new().context("cannot set up the hub's client")?.model(owner, model);
        let other_route = other_route.map(|route| format!("\n{route}")).unwrap_or_default();
        Ok(Self { name: name.to_owned(), client, other_route })
    }

    /// Fetches `file` from the main branch, and returns the cache's folder for that commit.
    pub fn snapshot(&self, file: &str) -> Result<PathBuf> {
        let path = self.download("main", file).map_err(|error| self.explain(&error))?;
        Ok(path.parent().context("the hub's cache has no folder")?.to_owned())
    }

    /// Fetches `file` from the commit of `snapshot`. `None` if the repository lacks it.
    pub fn file(&self, snapshot: &Path, file: &str) -> Result<Option<PathBuf>> {
        let commit = snapshot.file_name().unwrap_or_default().to_string_lossy();
        // Both clients note absent files here, which lets a cached checkpoint open with no network.
        if snapshot.join("../../.no_exist").join(&*commit).join(file).exists() {
            return Ok(None);
        }
        match self.download(&commit, file) {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => Ok(None),
            Err(error) => Err(self.explain(&error)),
        }
    }

    fn download(&self, revision: &str, file: &str) -> hf_hub::HFResult<PathBuf> {
        let offline = std::env::var("HF_HUB_OFFLINE").unwrap_or_default().to_lowercase();
        let request = self.client.download_file().filename(file).revision(revision);
        let bar =
            DownloadBar { label: format!("{} {file}", self.name), progress: Mutex::new(None) };
        request
            .local_files_only(["1", "true", "yes", "on"].contains(&offline.as_str()))
            .progress(bar)
            .send()
    }

    fn explain(&self, error: &HFError) -> anyhow::Error {
        let Self { name, other_route, .. } = self;
        match error {
            HFError::AuthRequired { .. }
            | HFError::Forbidden { .. }
            | HFError::RepoNotFound { .. }
            | HFError::EntryNotFound { .. } => bad_input!(
                "the hub refused the checkpoint `{name}`, and there is no folder of that name: {error}\n\
                 Check the name, set HF_TOKEN if it is private, or give a folder as `encoder.checkpoint`.{other_route}"
            ),
            _ => anyhow!("cannot get the checkpoint `{name}` from the hub: {error}{other_route}"),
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
