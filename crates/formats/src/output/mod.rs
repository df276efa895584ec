//! Writing results, in the order of the chunks that they came from.

mod batch_pool;
mod batches;
mod encoding;
mod inference;
mod naming;
mod nested;
mod parquet;
mod read_back;
mod terminal;
mod text;
mod typed;
mod xlsx;

use std::io::IsTerminal;
use std::sync::mpsc::SyncSender;

use arrow_array::RecordBatch;

pub(crate) use batch_pool::batch_bytes;
pub use batches::{BatchWorker, BatchWriter, batch_writer};
use mapjoin_scan::Quoting;
use mapjoin_types::{Error, Result};
use serde::{Deserialize, Serialize};
pub use text::{TextLayout, TextWorker, TextWriter};
pub use typed::{compacted, to_array};

use self::encoding::Encoder;
use self::naming::OutputName;
use crate::spec::{CodecName, FormatName, Options, WHITESPACE};
use crate::style::{Dialect, Style};
use crate::table::{Format, Table};
use mapjoin_storage::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Compression {
    Gzip,
    Zstd,
}

/// What is done to rows of text as a whole. By default they are lines of UTF-8.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Framing {
    /// A WHATWG label.
    pub encoding: Option<String>,
    /// Whether a byte-order mark comes first.
    pub bom: bool,
    /// Whether the rows are the elements of one JSON array.
    pub is_array: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum OutputFormat {
    Text {
        style: Style,
        header: bool,
        compression: Option<Compression>,
        framing: Framing,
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

const OPTIONS: [&str; 8] = [
    "delimiter",
    "header",
    "quote",
    "null",
    "sheet",
    "encoding",
    "bom",
    "compression",
];

impl OutputSpec {
    /// The options, with the format that `--to` or else the name asks for.
    fn options(&self, stream_is_json_lines: bool) -> Result<(Options, OutputName)> {
        let (format, mut options) =
            Options::split(self.to.as_deref().unwrap_or_default(), &OPTIONS)?;
        let path = self.path.as_deref().unwrap_or_default();
        if !Options::split(path, &OPTIONS).is_ok_and(|(bare, _)| bare == path) {
            return Err(Error::usage("an output's name takes no :: options")
                .at(path)
                .fix("give them with --to FORMAT::option=value"));
        }
        let name = OutputName::parse(path)?;
        options.format = match name.format() {
            _ if !format.is_empty() => Some(format.parse()?),
            // Spark and others call JSON Lines .json too.
            Some(FormatName::Json) if stream_is_json_lines => Some(FormatName::Jsonl),
            named => named,
        };
        Ok((options, name))
    }

    /// Whether the format is JSON, given whether the stream's is.
    pub fn is_json(&self, stream_is_json: bool) -> bool {
        let format = self
            .options(stream_is_json)
            .ok()
            .and_then(|(options, _)| options.format);
        let is_json = |format| matches!(format, FormatName::Json | FormatName::Jsonl);
        self.batches.is_none() && format.map_or(stream_is_json, is_json)
    }

    /// Decides the format. `models` are the stream and then the lookups, whose format is the
    /// default.
    pub fn resolve(
        &self,
        models: &[&Table],
        width: usize,
        header: bool,
        aligned_on_terminal: bool,
    ) -> Result<Output> {
        let location = self
            .path
            .as_deref()
            .map_or(Location::Standard, Location::parse);
        if let Some(sender) = &self.batches {
            return Ok(Output {
                location,
                format: OutputFormat::Batches(sender.clone()),
            });
        }
        let models: &[&Table] = &self
            .model
            .as_deref()
            .map_or(models.into(), |model| vec![model]);
        let own = models.first().and_then(|stream| own_format(stream));
        let (options, name) = self.options(own == Some(FormatName::Jsonl))?;
        let on_terminal = location == Location::Standard && std::io::stdout().is_terminal();
        if on_terminal && aligned_on_terminal && self.to.is_none() {
            return Ok(Output {
                location,
                format: OutputFormat::Aligned,
            });
        }
        let is_standard = location == Location::Standard
            || matches!(
                self.path.as_deref(),
                Some("/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1")
            );
        let has_text_options = options.encoding.is_some() || options.bom.is_some();
        let wants_text = is_standard || name.means_text() || has_text_options;
        let inherited =
            own.filter(|&own| options.delimiter.is_none() && !(wants_text && own.is_binary()));
        let format = match options.format.or(inherited) {
            Some(binary) if binary.is_binary() => {
                refuse_for_binary(binary, &options, on_terminal || name.is_compressed())?;
                match binary {
                    FormatName::Parquet => OutputFormat::Parquet,
                    _ => OutputFormat::Xlsx {
                        sheet: options.sheet,
                        header: options.header.unwrap_or(header),
                    },
                }
            }
            format => {
                let compression = name.text_compression(options.compression)?;
                if on_terminal && compression.is_some() {
                    return Err(Error::usage("compressed text does not go to a terminal")
                        .fix("use -o FILE"));
                }
                let framing = framing(&options, format == Some(FormatName::Json))?;
                if let Some(FormatName::Json | FormatName::Jsonl) = format {
                    OutputFormat::Text {
                        style: Style::Json,
                        header: false,
                        compression,
                        framing,
                    }
                } else {
                    let style = Style::Delimited(dialect(&options, models, width));
                    let header = options
                        .header
                        .unwrap_or(header && format != Some(FormatName::Hive));
                    OutputFormat::Text {
                        style,
                        header,
                        compression,
                        framing,
                    }
                }
            }
        };
        Ok(Output { location, format })
    }
}

/// A table's format, unless that is delimited text.
fn own_format(table: &Table) -> Option<FormatName> {
    match table.format {
        Format::JsonLines { .. } => table.options.format,
        Format::Parquet(_) => Some(FormatName::Parquet),
        _ => table.is_workbook.then_some(FormatName::Xlsx),
    }
}

/// Refuses what Parquet or Excel cannot honour.
fn refuse_for_binary(format: FormatName, options: &Options, is_unfit_place: bool) -> Result<()> {
    if is_unfit_place {
        return Err(Error::usage(
            "Parquet and Excel go neither to a terminal nor into .gz or .zst",
        )
        .fix("use -o FILE.parquet or -o FILE.xlsx"));
    }
    if options.encoding.is_some() || options.bom.is_some() {
        return Err(Error::usage("::encoding= and ::bom= are only for text"));
    }
    match (format, options.compression) {
        (_, None) | (FormatName::Parquet, Some(CodecName::Snappy)) => Ok(()),
        (FormatName::Parquet, _) => Err(Error::usage(
            "Parquet is written only with ::compression=snappy",
        )),
        _ => Err(Error::usage("a workbook takes no ::compression=")),
    }
}

fn framing(options: &Options, is_array: bool) -> Result<Framing> {
    let encoder = Encoder::new(options.encoding.as_deref())?;
    let is_utf16 = encoder.as_ref().is_some_and(Encoder::is_utf16);
    // Without its mark, UTF-16 is not recognised.
    let bom = options.bom.unwrap_or(is_utf16);
    if bom && encoder.is_some() && !is_utf16 {
        return Err(
            Error::usage("only UTF-8 and UTF-16 have a byte-order mark").fix("leave ::bom=yes out")
        );
    }
    Ok(Framing {
        encoding: options.encoding.clone(),
        bom,
        is_array,
    })
}

fn dialect(options: &Options, models: &[&Table], width: usize) -> Dialect {
    let own = models.iter().find_map(|table| match &table.format {
        // A table of one column shows no delimiter.
        Format::Text(format)
            if format.width > 1 || width == 1 || table.options.delimiter.is_some() =>
        {
            Some(Some(inherited_dialect(&format.dialect, table)))
        }
        Format::Text(_) | Format::Blank => None,
        Format::Index(index) => Some(
            index
                .description
                .dialect
                .as_ref()
                .map(|own| inherited_dialect(own, table)),
        ),
        _ => Some(None),
    });
    let asked = options
        .delimiter
        .as_deref()
        .or(options.format.and_then(FormatName::delimiter));
    let asked = asked.map(|delimiter| {
        Dialect::new(if delimiter == WHITESPACE {
            " "
        } else {
            delimiter
        })
    });
    let mut dialect = asked.or(own.flatten()).unwrap_or_else(|| Dialect::new(","));
    dialect.syntax.line_end = b'\n';
    dialect.with(options)
}

/// The dialect in which a table's cells are held, without the quoting that only rewriting gave it.
fn inherited_dialect(held: &Dialect, table: &Table) -> Dialect {
    let mut dialect = held.clone();
    let is_rewritten =
        matches!(&table.format, Format::Text(format) if format.extensions.changes_quoting());
    let is_hive = held.syntax.delimiter == "\x01" && table.options.quote != Some(true);
    if is_hive || (is_rewritten && table.options.format == Some(FormatName::Hive)) {
        dialect.syntax.quoting = Quoting::Off;
    } else if is_rewritten {
        dialect.syntax.quoting = Dialect::new(&held.syntax.delimiter).syntax.quoting;
    }
    dialect
}

impl Output {
    pub fn style(&self) -> Option<&Style> {
        if let OutputFormat::Text { style, .. } = &self.format {
            Some(style)
        } else {
            None
        }
    }

    pub fn describe(&self) -> String {
        let format = match &self.format {
            OutputFormat::Text {
                style: Style::Delimited(dialect),
                header,
                ..
            } => {
                format!(
                    "{} with {} header",
                    dialect.describe(),
                    if *header { "a" } else { "no" }
                )
            }
            OutputFormat::Text {
                framing: Framing { is_array: true, .. },
                ..
            } => "a JSON array".into(),
            OutputFormat::Text { .. } => "JSON Lines".into(),
            OutputFormat::Parquet => "Parquet".into(),
            OutputFormat::Xlsx { .. } => "a workbook".into(),
            OutputFormat::Aligned => "an aligned table".into(),
            OutputFormat::Batches(_) => return "Arrow batches".into(),
        };
        let place = if self.location == Location::Standard {
            "standard output".into()
        } else {
            self.location.to_string()
        };
        format!("{place} ({format})")
    }
}
