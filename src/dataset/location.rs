//! Where a recipe says that data is.

use std::fmt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::download;
use crate::Result;
use crate::support::error::{Blame, require};
use crate::support::{bundled, files};

/// Marks, in a schema, a string that is relative to the recipe file that wrote it.
pub(crate) const LOCATION_FORMAT: &str = "location";

/// A URL, a file or a folder.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("format" = LOCATION_FORMAT))]
pub(crate) struct Location(pub String);

impl Location {
    pub fn is_url(&self) -> bool {
        self.0.starts_with("https://") || self.0.starts_with("http://")
    }

    /// The URL without its fragment, and the fragment: a pattern for the archive's files.
    fn url_and_pattern(&self) -> (&str, Option<&str>) {
        self.0
            .split_once('#')
            .filter(|_| self.is_url())
            .map_or((&self.0, None), |(url, pattern)| (url, Some(pattern)))
    }

    /// Which files count, by their path within what [`Self::fetch`] gives. `None` is all.
    pub fn selection(&self) -> Result<Option<GlobMatcher>> {
        let compile =
            |pattern| GlobBuilder::new(pattern).literal_separator(true).build().blame(self);
        Ok(self.url_and_pattern().1.map(compile).transpose()?.map(|glob| glob.compile_matcher()))
    }

    fn refuse_zip(&self) -> Result<()> {
        let path = match self.is_url() {
            true => PathBuf::from(reqwest::Url::parse(&self.0).blame(self)?.path()),
            false => PathBuf::from(&self.0),
        };
        require!(
            !files::has_ending(&path, &[".zip"]) || Path::new(&self.0).is_dir(),
            "{self}: ZIP archives are not read; unpack it, and name the folder"
        );
        Ok(())
    }

    pub fn needs_download(&self) -> Result<bool> {
        self.refuse_zip()?;
        Ok(self.is_url() && !download::is_cached(self.url_and_pattern().0)?)
    }

    /// The file or folder on this machine, downloaded or extracted if need be.
    pub fn fetch(&self) -> Result<PathBuf> {
        self.refuse_zip()?;
        if self.is_url() {
            download::fetch(self.url_and_pattern().0)
        } else if let Some(path) = self.0.strip_prefix(bundled::SCHEME) {
            bundled::extract(path)
        } else {
            std::fs::metadata(&self.0).blame(self)?;
            Ok(PathBuf::from(&self.0))
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Locations {
    One(Location),
    Several(#[schemars(length(min = 1))] Vec<Location>),
}

impl Locations {
    pub fn as_slice(&self) -> &[Location] {
        match self {
            Self::One(location) => std::slice::from_ref(location),
            Self::Several(locations) => locations,
        }
    }
}
