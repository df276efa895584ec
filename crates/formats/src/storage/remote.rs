//! Files in HDFS and S3.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use mapjoin_remote::RemoteFile;
use mapjoin_values::{Error, Result};

use super::file::{Location, Object, ReadAt, StoredFile};
use super::listing::{Listing, is_hidden};

/// A request takes long however small it is, so chunks are this large, and smaller reads go through blocks.
pub(crate) const CHUNK_BYTES: usize = 4 << 20;
const BLOCK_BYTES: u64 = 1 << 20;
const BLOCKS_KEPT: usize = 16;

struct Cached {
    file: Box<dyn RemoteFile>,
    size: u64,
    blocks: Mutex<VecDeque<(u64, Arc<Vec<u8>>)>>,
}

pub(super) fn open(url: &str, size: u64) -> io::Result<Object> {
    let (store, path) = mapjoin_remote::locate(url)?;
    Ok(Object::new(Arc::new(Cached { file: store.open(&path)?, size, blocks: Mutex::default() }), size))
}

impl ReadAt for Cached {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if buffer.len() as u64 >= BLOCK_BYTES {
            return self.file.fill(buffer, offset).map(|()| buffer.len());
        }
        let start = offset - offset % BLOCK_BYTES;
        let kept = self.blocks.lock().unwrap().iter().find(|(at, _)| *at == start).map(|(_, block)| block.clone());
        let block = match kept {
            Some(block) => block,
            None => {
                let mut block = vec![0; self.size.saturating_sub(start).min(BLOCK_BYTES) as usize];
                self.file.fill(&mut block, start)?;
                let (block, mut blocks) = (Arc::new(block), self.blocks.lock().unwrap());
                blocks.push_front((start, block.clone()));
                blocks.truncate(BLOCKS_KEPT);
                block
            }
        };
        block.read_at(buffer, offset - start)
    }
}

impl Listing {
    /// Returns whether there is a `_SUCCESS` marker, which makes a folder with no data an empty table.
    pub(super) fn add_remote(&mut self, url: &str) -> Result<bool> {
        let (store, path) = mapjoin_remote::locate(url)?;
        let wildcard = path.find(['*', '?', '[']);
        let root = wildcard.map_or(&path[..], |at| &path[..path[..at].rfind('/').unwrap_or(0).max(1)]);
        let pattern = wildcard.map(|_| glob::Pattern::new(&path)).transpose().map_err(Error::usage)?;
        let mut files = store.list(root)?.ok_or_else(|| Error::data("there is no such file or folder"))?;
        files.sort_by(|left, right| left.0.split('/').cmp(right.0.split('/')));
        let (scheme, authority, _) = mapjoin_remote::split(url).unwrap_or_default();
        for (file, size) in &files {
            let (below, options) = (
                file.get(root.len()..).unwrap_or_default(),
                glob::MatchOptions { require_literal_separator: true, ..Default::default() },
            );
            let mut ends = file.match_indices('/').map(|(at, _)| at).chain([file.len()]);
            let matches =
                pattern.as_ref().is_none_or(|pattern| ends.any(|end| pattern.matches_with(&file[..end], options)));
            if matches && !below.split('/').any(is_hidden) {
                let stored = StoredFile::regular(Location::Url(format!("{scheme}://{authority}{file}")), *size);
                self.add(stored, below.rsplit_once('/').map_or("", |(folders, _)| folders))?;
            }
        }
        Ok(files.iter().any(|(file, _)| file.ends_with("/_SUCCESS")))
    }
}
