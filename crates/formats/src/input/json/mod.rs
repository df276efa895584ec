//! JSON: one object a line (`lines`), or an `array` of objects, which is cut into such lines.

pub(crate) mod array;
mod columns;
mod hints;
mod key_search;
mod lines;

use mapjoin_types::Result;

use super::text::{Head, open_text};
use super::{Candidate, InputFormat, ScanRequest};
use crate::block::Source;
use crate::codec;
use crate::spec::FormatName;
use crate::table::{Format, Table};

pub(crate) struct Json;

impl InputFormat for Json {
    fn name(&self) -> &'static str {
        "JSON Lines"
    }

    /// JSON that is not declared shows only in its decoded text. See [`is_json`].
    fn recognises(&self, candidate: &Candidate) -> bool {
        matches!(
            candidate.declared,
            Some(FormatName::Json | FormatName::Jsonl)
        )
    }

    fn open(&self, table: &mut Table, candidate: &Candidate) -> Result<()> {
        open_text(table, candidate)
    }

    fn describe(&self, table: &Table) -> String {
        match table.options.format {
            Some(FormatName::Json) => "a JSON array".into(),
            _ => self.name().into(),
        }
    }

    fn scan<'a>(&self, table: &'a Table, request: ScanRequest<'a>) -> Box<dyn Source + 'a> {
        let source = match table.format {
            Format::JsonLines { closed } => {
                lines::JsonSource::new(table, closed, request.files, request.context)
            }
            // A blank table has no rows.
            _ => lines::JsonSource::new(table, false, Vec::new(), request.context),
        };
        Box::new(source)
    }
}

/// Whether a file of text that starts with `head` is JSON.
pub(super) fn is_json(table: &Table, candidate: &Candidate, head: &Head) -> bool {
    if let Some(format) = table.options.format {
        return matches!(format, FormatName::Json | FormatName::Jsonl);
    }
    let looks_like_json = || array::is_recognised(&head.bytes) || lines::starts_with_object(head);
    match codec::ending(&candidate.name).as_str() {
        "jsonl" | "ndjson" => true,
        "json" => array::starts_with_bracket(&head.bytes),
        _ => {
            table.options.delimiter.is_none() && candidate.hints.numbered == 0 && looks_like_json()
        }
    }
}

/// Opens a table whose candidate starts with `head`, and is JSON.
pub(super) fn open_head(table: &mut Table, candidate: &Candidate, mut head: Head) -> Result<()> {
    table.options.format = Some(match array::is_array(&head.bytes) {
        true => FormatName::Json,
        false => FormatName::Jsonl,
    });
    if array::needs_cutting(&head.bytes) {
        let file = &table.files[candidate.position];
        head = Head::read(codec::decode(file, &table.options, false)?.text)?;
    }
    table.find_json_columns(&mut head, candidate.hints, candidate.temp_dir)
}
