//! The value of a recipe's `data.path`: URLs, files and folders.

use std::fmt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::download;
use crate::Result;
use crate::support::error::{Blame, bad_input, require};
use crate::support::{bundled, files, secrets};

/// The JSON Schema `format` of a path that is relative to the recipe file that sets it.
pub(crate) const LOCATION_FORMAT: &str = "location";

/// A URL, a file or a folder.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("format" = LOCATION_FORMAT))]
pub(crate) struct Location(pub String);

impl Location {
    /// Replaces the folders of a local path in a saved model, which must hold no absolute path.
    pub const SHORTENED: &str = ".../";

    pub fn is_url(&self) -> bool {
        let scheme = self.0.split_once("://").map_or("", |(scheme, _)| scheme);
        scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http")
    }

    /// Takes the secrets out of every URL in `settings`, for another process to read. Each such
    /// URL is downloaded now, and then names its entry in the cache.
    pub fn download_those_with_secrets(settings: &mut Value) -> Result<()> {
        for text in secrets::strings_in(settings) {
            let location = Self(text.clone());
            let (url, pattern) = location.url_and_pattern();
            *text = if location.is_url() && !secrets::find(url).is_empty() {
                location.fetch()?;
                let fragment = pattern.map(|pattern| format!("#{pattern}"));
                download::by_cache_key(url)? + &fragment.unwrap_or_default()
            } else {
                secrets::redact(text)
            };
        }
        Ok(())
    }

    /// The URL without its fragment, and the fragment: a pattern for the archive's files.
    fn url_and_pattern(&self) -> (&str, Option<&str>) {
        self.0
            .split_once('#')
            .filter(|_| self.is_url())
            .map_or((&self.0, None), |(url, pattern)| (url, Some(pattern)))
    }

    /// The glob after a URL's `#`, which selects files in the fetched folder. `None` selects all.
    pub fn selection(&self) -> Result<Option<GlobMatcher>> {
        let compile =
            |pattern| GlobBuilder::new(pattern).literal_separator(true).build().blame(self);
        Ok(self.url_and_pattern().1.map(compile).transpose()?.map(|glob| glob.compile_matcher()))
    }

    /// The local path or the URL's path, whose extension tells the kind of file.
    pub fn without_query(&self) -> PathBuf {
        let url = self.is_url().then(|| reqwest::Url::parse(&self.0).ok()).flatten();
        PathBuf::from(url.as_ref().map_or(self.0.as_str(), reqwest::Url::path))
    }

    fn refuse_zip(&self) -> Result<()> {
        require!(
            !files::has_ending(&self.without_query(), &[".zip"]) || Path::new(&self.0).is_dir(),
            "{self}: ZIP archives are not read; unpack it, and name the folder"
        );
        Ok(())
    }

    pub fn needs_download(&self) -> Result<bool> {
        self.refuse_zip()?;
        if self.is_url() {
            reqwest::Url::parse(&self.0).blame(self)?;
        }
        Ok(self.is_url() && !download::is_cached(self.url_and_pattern().0)?)
    }

    /// The file or folder on this machine, downloaded or extracted if need be.
    pub fn fetch(&self) -> Result<PathBuf> {
        self.refuse_zip()?;
        if self.is_url() {
            download::fetch(self.url_and_pattern().0)
        } else if let Some(path) = self.0.strip_prefix(bundled::SCHEME) {
            bundled::extract(path)
        } else if let Some(name) = self.0.strip_prefix(Self::SHORTENED) {
            Err(bad_input!(
                "the model does not record where `{name}` is, and its run's recipe does not lead there; \
                 put `{name}`, or a link to it, into the model's folder, or give `evaluate` its data with `--data`"
            ))
        } else {
            std::fs::metadata(&self.0).blame(self)?;
            Ok(PathBuf::from(&self.0))
        }
    }
}

/// Shows the location without any password or token.
impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&secrets::redact(&self.0))
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Location({self})")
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
