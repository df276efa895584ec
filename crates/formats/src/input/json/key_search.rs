//! Rules out that a table has certain keys, far faster than reading all of its keys would.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mapjoin_runtime::in_parallel;
use mapjoin_scan::Buffer;
use mapjoin_storage::StoredFile;
use mapjoin_types::Result;
use memchr::memmem;

use super::lines::chunker;
use crate::names::loosely;
use crate::scan_context::ScanContext;
use crate::spec::Options;

/// False only if no key is any of the names, or starts a path that is one, in any case.
pub(super) fn may_have_keys(
    names: &[&String],
    files: &[StoredFile],
    options: &Options,
    context: ScanContext,
) -> Result<bool> {
    let words: Vec<String> = names.iter().map(|name| first_word(name)).collect();
    let chunker = chunker(files.iter().collect(), options, context);
    let is_found = AtomicBool::new(false);
    in_parallel(context.cancellation, |number| {
        let mut text = Buffer::default();
        while !is_found.load(Relaxed)
            && let Some((claimed, chunk)) = chunker.next(&mut text)
        {
            *number = claimed;
            let text = &mut text[chunk?.start..];
            text.make_ascii_lowercase();
            let has_word = |word: &String| memmem::find(text, word.as_bytes()).is_some();
            if words.iter().any(has_word) || has_escaped_ascii(text) {
                is_found.store(true, Relaxed);
            }
        }
        Ok(())
    })?;
    Ok(is_found.into_inner())
}

/// The start of a name that JSON has no need to escape. It may be empty, which any text holds.
fn first_word(name: &str) -> String {
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    loosely(name).chars().take_while(is_plain).collect()
}

fn has_escaped_ascii(text: &[u8]) -> bool {
    let is_printable = |at: usize| matches!(text.get(at + 4), Some(b'2'..=b'7'));
    memchr::memchr(b'\\', text).is_some() && memmem::find_iter(text, b"\\u00").any(is_printable)
}
