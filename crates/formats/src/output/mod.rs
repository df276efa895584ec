//! Writing results, in the order of the chunks that they came from.

mod batches;
mod parquet;
mod settle;
mod terminal;
mod text;
mod typed;
mod xlsx;

use std::io::IsTerminal;
use std::sync::mpsc::SyncSender;

use arrow_array::RecordBatch;
pub(crate) use batches::batch_bytes;
pub use batches::{BatchWorker, BatchWriter, array_bytes, batch_writer};
use mapjoin_values::{Error, Result};
use serde::{Deserialize, Serialize};
pub use text::{TextWorker, TextWriter};
pub use typed::{compacted, to_array};

use crate::spec::{FormatName, Options};
use crate::storage::Location;
use crate::style::{Dialect, Style};
use crate::table::{Format, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Compression {
    Gzip,
    Zstd,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum OutputFormat {
    Text {
        style: Style,
        header: bool,
        compression: Option<Compression>,
    },
    Parquet,
    Xlsx {
        sheet: Option<String>,
        header: bool,
    },
    /// An aligned table, for a terminal.
    Aligned,
    /// Arrow batches for the caller; the first is empty and only carries the schema.
    #[serde(skip)]
    Batches(SyncSender<RecordBatch>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub location: Location,
    pub format: OutputFormat,
}

/// An output as the user asked for it.
#[derive(Clone, Debug, Default)]
pub struct OutputSpec {
    /// `None` is standard output.
    pub path: Option<String>,
    /// `FORMAT::option=value`.
    pub to: Option<String>,
    pub batches: Option<SyncSender<RecordBatch>>,
    /// The table whose format is the default, if that is not the stream.
    pub model: Option<Box<Table>>,
}

impl OutputSpec {
    fn options(&self) -> Result<(Options, Option<Compression>)> {
        const ALLOWED: [&str; 5] = ["delimiter", "header", "quote", "null", "sheet"];
        let (name, mut options) = Options::split(self.to.as_deref().unwrap_or_default(), &ALLOWED)?;
        let path = self.path.as_deref().unwrap_or_default().to_lowercase();
        let plain = crate::codec::without_suffix(&path);
        let compression = match &path[plain.len()..] {
            "" => None,
            ".gz" => Some(Compression::Gzip),
            ".zst" | ".zstd" => Some(Compression::Zstd),
            other => return Err(Error::usage(format!("{other} files are read but not written")).fix("use .gz or .zst")),
        };
        if !Options::split(&path, &ALLOWED).is_ok_and(|(bare, _)| bare == path) {
            return Err(Error::usage("an output's name takes no :: options")
                .at(&path)
                .fix("give them with --to FORMAT::option=value"));
        }
        let extension = plain.rsplit_once('.').and_then(|(_, extension)| extension.parse().ok());
        options.format = if name.is_empty() { extension } else { Some(name.parse()?) };
        Ok((options, compression))
    }

    /// Whether the format is JSON Lines, given whether the stream's is.
    pub fn is_json(&self, stream_is_json: bool) -> bool {
        let format = self.options().ok().and_then(|(options, _)| options.format);
        self.batches.is_none() && format.map_or(stream_is_json, |format| format == FormatName::Jsonl)
    }

    /// Settles the format. `models` are the stream and then the lookups, whose format is the default.
    pub fn resolve(&self, models: &[&Table], width: usize, header: bool, aligned_on_terminal: bool) -> Result<Output> {
        let location = self.path.as_deref().map_or(Location::Standard, Location::parse);
        if let Some(sender) = &self.batches {
            return Ok(Output { location, format: OutputFormat::Batches(sender.clone()) });
        }
        let (options, compression) = self.options()?;
        let models: &[&Table] = &self.model.as_deref().map_or(models.into(), |model| vec![model]);
        let on_terminal = location == Location::Standard && std::io::stdout().is_terminal();
        let header = options.header.unwrap_or(header);
        let own = match models.first().map(|table| (&table.format, table.is_workbook)) {
            Some((Format::JsonLines { .. }, _)) => Some(FormatName::Jsonl),
            Some((Format::Parquet(_), _)) if !on_terminal => Some(FormatName::Parquet),
            Some((_, true)) if location != Location::Standard => Some(FormatName::Xlsx),
            _ => None,
        };
        let format = match options.format.or(own.filter(|_| options.delimiter.is_none())) {
            _ if on_terminal && aligned_on_terminal && self.to.is_none() => OutputFormat::Aligned,
            Some(FormatName::Parquet | FormatName::Xlsx) if on_terminal || compression.is_some() => {
                return Err(Error::usage("Parquet and Excel go neither to a terminal nor into .gz or .zst")
                    .fix("use -o FILE.parquet or -o FILE.xlsx"));
            }
            Some(FormatName::Parquet) => OutputFormat::Parquet,
            Some(FormatName::Xlsx) => OutputFormat::Xlsx { sheet: options.sheet, header },
            Some(FormatName::Jsonl) => OutputFormat::Text { style: Style::Json, header: false, compression },
            format => {
                let header = options.header.unwrap_or(header && format != Some(FormatName::Hive));
                OutputFormat::Text { style: Style::Delimited(dialect(&options, models, width)), header, compression }
            }
        };
        Ok(Output { location, format })
    }
}

fn dialect(options: &Options, models: &[&Table], width: usize) -> Dialect {
    let own = models.iter().find_map(|table| match &table.format {
        // A table of one column shows no delimiter.
        Format::Text(format) if format.width > 1 || width == 1 || table.options.delimiter.is_some() => {
            Some(Some(&format.dialect))
        }
        Format::Text(_) | Format::Blank => None,
        Format::Index(index) => Some(index.description.dialect.as_ref()),
        _ => Some(None),
    });
    let asked = options.delimiter.as_deref().or(options.format.and_then(FormatName::delimiter));
    let mut dialect = asked.map(Dialect::new).or(own.flatten().cloned()).unwrap_or_else(|| Dialect::new(","));
    dialect.syntax.line_end = b'\n';
    dialect.with(options)
}

impl Output {
    pub fn style(&self) -> Option<&Style> {
        if let OutputFormat::Text { style, .. } = &self.format { Some(style) } else { None }
    }

    pub fn describe(&self) -> String {
        let format = match &self.format {
            OutputFormat::Text { style: Style::Delimited(dialect), header, .. } => {
                format!("{} with {} header", dialect.describe(), if *header { "a" } else { "no" })
            }
            OutputFormat::Text { .. } => "JSON Lines".into(),
            OutputFormat::Parquet => "Parquet".into(),
            OutputFormat::Xlsx { .. } => "a workbook".into(),
            OutputFormat::Aligned => "an aligned table".into(),
            OutputFormat::Batches(_) => return "Arrow batches".into(),
        };
        let place =
            if self.location == Location::Standard { "standard output".into() } else { self.location.to_string() };
        format!("{place} ({format})")
    }
}
