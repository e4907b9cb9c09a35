//! The ZIP archive of a Word file, whose parts are found through their relationships.

use std::io::{Cursor, Read};

use anyhow::{Context, ensure};
use zip::ZipArchive;

use crate::Result;
use crate::document::formats::{decode_text, xml};
use crate::support::limits;

/// What both an encrypted `.docx` and a `.doc` start with.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";

pub(super) struct Package<'a>(ZipArchive<Cursor<&'a [u8]>>);

pub(super) struct Part {
    pub name: String,
    text: String,
}

impl Part {
    pub fn parse(&self) -> Result<roxmltree::Document<'_>> {
        xml::parse(&self.text).with_context(|| self.name.clone())
    }
}

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        ensure!(
            !bytes.starts_with(COMPOUND_FILE),
            "the file is encrypted, or in Word's old format; save it as `.docx` without a password"
        );
        let archive = ZipArchive::new(Cursor::new(bytes)).context("not a whole Word file")?;
        limits::ARCHIVE_ENTRIES.check(archive.len())?;
        Ok(Self(archive))
    }

    /// The part of this `kind` that the part `source` refers to. The package itself is `""`.
    pub fn related(&mut self, source: &str, kind: &str) -> Result<Option<Part>> {
        let (folder, file) = source.split_at(source.rfind('/').map_or(0, |slash| slash + 1));
        let Some(list) = self.part(&format!("{folder}_rels/{file}.rels"))? else { return Ok(None) };
        let list = list.parse()?;
        // Strict files have other prefixes.
        let is_wanted = |it: &roxmltree::Node| {
            it.attribute("Type").is_some_and(|own| own.rsplit('/').next() == Some(kind))
        };
        match list.descendants().find(is_wanted).and_then(|it| it.attribute("Target")) {
            Some(target) if target.starts_with('/') => self.part(&target[1..]),
            Some(target) => self.part(&format!("{folder}{}", target.trim_start_matches("./"))),
            None => Ok(None),
        }
    }

    /// The names of parts match in any letter case.
    fn part(&mut self, name: &str) -> Result<Option<Part>> {
        let is_named = |index: &usize| {
            self.0
                .name_for_index(*index)
                .is_some_and(|it| it.is_ok_and(|it| it.eq_ignore_ascii_case(name)))
        };
        let Some(index) = (0..self.0.len()).find(is_named) else { return Ok(None) };
        let mut read = || -> Result<_> {
            let (file, mut bytes) = (self.0.by_index(index)?, Vec::new());
            limits::DOCUMENT_BYTES.check(file.size() as usize)?;
            file.take(limits::DOCUMENT_BYTES.most as u64 + 1).read_to_end(&mut bytes)?;
            limits::DOCUMENT_BYTES.check(bytes.len())?;
            Ok(decode_text(&bytes)?.into_owned())
        };
        Ok(Some(Part { text: read().with_context(|| name.to_owned())?, name: name.to_owned() }))
    }
}
