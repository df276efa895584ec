//! A table with everything about it settled: its files, its format and its columns.

use std::io::{Cursor, Read};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use mapjoin_scan::Level;
use mapjoin_values::{Error, Looks, Meaning, Result, Type, count_of, list_of, quoted};
use serde::{Deserialize, Serialize};

use crate::block::Source;
use crate::frame::Frame;
use crate::index::Index;
use crate::jsonl::{self, JsonSource};
use crate::names::{closest, find_name};
use crate::parquet_input::{self, ParquetSource};
use crate::reading::{Messages, Reading};
use crate::spec::{FormatName, Options, TableSpec};
use crate::storage::{self, Listing, Location, StoredFile};
use crate::text::{self, Head, TextFormat, TextSource};
use crate::turns::Stop;
use crate::{codec, columnar, workbook};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub meaning: Meaning,
}

/// What a command says about a table, which helps to read it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Need {
    /// Names that may be its columns. A row that holds some is the header.
    pub names: Vec<String>,
    /// Names that count only in the top row, since they more likely mean something else.
    pub guesses: Vec<String>,
    /// The command surely names one of its columns.
    pub has_header: bool,
    /// The highest column number that the command uses.
    pub numbered: usize,
    /// It is a list of keys, which may hold spaces.
    pub never_spaces: bool,
    /// All its columns are wanted, named or not.
    pub every_column: bool,
    /// Column names and the values that the command compares them with, to sample a partition that is wanted.
    pub likely: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Format {
    /// There is not even a header. It has whichever columns are asked of it.
    Blank,
    Text(TextFormat),
    /// With `closed`, a key that is not a column is an error.
    JsonLines {
        closed: bool,
    },
    /// With the names that the files use.
    Parquet(Vec<String>),
    Index(Box<Index>),
    #[serde(skip)]
    Frame(Frame),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    /// As the user wrote it.
    pub name: String,
    pub files: Vec<StoredFile>,
    pub format: Format,
    pub options: Options,
    /// The files' own, then the partition keys.
    pub columns: Vec<Column>,
    pub partition_keys: usize,
    /// Stored bytes, unless it is a pipe.
    pub size: Option<u64>,
    /// Roughly how many times larger its rows are than its files.
    pub expansion: u64,
    pub is_workbook: bool,
    /// Whether to pass over rows of nothing but delimiters.
    pub skips_blank_rows: bool,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl Table {
    pub fn open(spec: &TableSpec, need: &Need, defaults: &Options, temp_dir: &Path) -> Result<Self> {
        let name = spec.name();
        let Listing { files, partition_keys } = match &spec.frame {
            Some(_) => Listing { files: vec![StoredFile::named(Location::parse(&name))], partition_keys: Vec::new() },
            None => storage::list(&spec.paths)?,
        };
        let (size, options) = (files.iter().map(|file| file.size).sum(), spec.options.clone().or(defaults));
        let mut table = Self {
            name,
            files,
            format: Format::Blank,
            options,
            columns: Vec::new(),
            partition_keys: partition_keys.len(),
            size,
            expansion: 1,
            is_workbook: false,
            skips_blank_rows: false,
            notes: Vec::new(),
            warnings: Vec::new(),
        };
        let mut need = need.clone();
        let is_partition = |name: &String| !find_name(partition_keys.iter().map(String::as_str), name).is_empty();
        need.has_header &= !need.names.iter().all(is_partition) || need.names.is_empty();
        need.names.retain(|name| !is_partition(name));
        if let Some(frame) = &spec.frame {
            (table.columns, table.size) = (columnar::columns_of(frame.schema()), frame.take_in(false)?);
            table.format = Format::Frame(frame.clone());
        }
        let mut order: Vec<usize> = (0..table.files.len())
            .filter(|&index| table.files[index].size != Some(0) || table.name.ends_with(".mjx"))
            .collect();
        order.sort_by_cached_key(|&index| {
            let pairs = partition_keys.iter().zip(&table.files[index].partitions);
            let is_likely = |(key, value): (&String, &Option<String>)| {
                need.likely
                    .iter()
                    .any(|(name, wanted)| name.eq_ignore_ascii_case(key) && Some(wanted) == value.as_ref())
            };
            pairs.filter(|&pair| !is_likely(pair)).count()
        });
        for index in order {
            if matches!(table.format, Format::Blank) {
                table.examine(index, &need, temp_dir).map_err(|error| error.at(&table.files[index].location))?;
            }
        }
        table.name_columns(&need).map_err(|error| error.at(&table.name))?;
        for (position, key) in partition_keys.into_iter().enumerate() {
            let values = table.files.iter().filter_map(|file| file.partitions[position].as_deref().map(str::as_bytes));
            let meaning = Meaning { looks: Looks::of(values, &table.options.spelling), ..Meaning::default() };
            table.columns.push(Column { name: key, meaning });
        }
        table.drop_repeated_partitions();
        for (name, ty) in table.options.types.clone() {
            let column = table.column(&name)?;
            let meaning = &mut table.columns[column].meaning;
            let scale = if let Looks::Numbers(scale) = meaning.looks { scale } else { meaning.ty.scale() };
            (meaning.ty, meaning.stored) = (if let Type::Number(_) = ty { Type::Number(scale) } else { ty }, None);
        }
        table.columns.iter_mut().for_each(|column| column.meaning.spelling = table.options.spelling.clone());
        Ok(table)
    }

    /// Takes the format and the columns from one file, unless it has no rows.
    fn examine(&mut self, index: usize, need: &Need, temp_dir: &Path) -> Result<()> {
        let decoded = codec::decode(&self.files[index], self.options.encoding.as_deref(), false)?;
        let mut magic = Vec::new();
        self.files[index].reader(false)?.take(8).read_to_end(&mut magic)?;
        let name = self.files[index].location.to_string().to_lowercase();
        let ends = |suffix| codec::without_suffix(&name).ends_with(suffix);
        if magic == mapjoin_table::MAGIC || name.ends_with(".mjx") {
            let [file] = &self.files[..] else { return Err(Error::usage("an index is a table on its own")) };
            let index = Index::open(file, temp_dir)?;
            self.warnings.extend(index.staleness());
            self.columns = index.description.columns.clone();
            let spelling = self.columns.first().map(|column| column.meaning.spelling.clone()).unwrap_or_default();
            self.options.spelling.decimal = self.options.spelling.decimal.or(spelling.decimal);
            self.options.spelling.dates = self.options.spelling.dates.take().or(spelling.dates);
            self.format = Format::Index(Box::new(index));
            return Ok(());
        }
        let format = self.options.format.or(match magic[..] {
            [b'P', b'A', b'R', b'1', 0..0x20, ..] if magic[4] != b'\t' && magic[4] != b'\n' && magic[4] != b'\r' => {
                Some(FormatName::Parquet)
            }
            [b'P', b'K', 3, 4, ..] => Some(FormatName::Xlsx),
            _ => None,
        });
        self.expansion = if decoded.compressed || format == Some(FormatName::Parquet) { 4 } else { 1 };
        match format {
            Some(FormatName::Parquet) => {
                self.columns = parquet_input::columns(&self.files[index], temp_dir)?;
                self.format = Format::Parquet(self.columns.iter().map(|column| column.name.clone()).collect());
                return Ok(());
            }
            Some(FormatName::Xlsx) => {
                for file in &mut self.files {
                    let (text, note) = workbook::to_csv(file, self.options.sheet.as_deref())
                        .map_err(|error| error.at(&file.location))?;
                    self.notes.extend(note.map(|note| format!("{}: {note}", file.location)));
                    *file = file.with_content(text);
                }
                self.options = Options {
                    format: Some(FormatName::Csv),
                    delimiter: None,
                    encoding: None,
                    quote: None,
                    ..self.options.clone()
                };
                (self.is_workbook, self.size) = (true, self.files.iter().map(|file| file.size).sum());
                return self.examine(index, need, temp_dir);
            }
            _ if self.options.sheet.is_some() && !self.is_workbook => {
                return Err(Error::usage("::sheet= is only for workbooks"));
            }
            _ => {}
        }
        let mut head = Head::read(decoded.text)?;
        refuse_binary(&head.bytes)?;
        let unstated = format.is_none() && self.options.delimiter.is_none() && need.numbered == 0;
        if format == Some(FormatName::Jsonl)
            || (format.is_none() && (ends(".jsonl") || ends(".ndjson")))
            || (unstated && jsonl::starts_with_object(&head))
        {
            return self.examine_json(&mut head, need, temp_dir);
        }
        let (format, looks) = text::sniff(&mut head, &self.options, need, ends(".csv"))?;
        let named_in_vain = need.has_header
            && !need
                .names
                .iter()
                .all(|name| !find_name(format.header.iter().flatten().map(String::as_str), name).is_empty());
        let checked = if named_in_vain { head.lines(format.dialect.syntax.line_end) } else { format.preamble.clone() };
        let from = if named_in_vain { 0 } else { format.header_bytes.start };
        if let Some(line) =
            text::bad_lines(&checked, from..checked.len(), format.dialect.syntax.line_end, decoded.encoding).first()
        {
            let number =
                1 + checked[..line.start].iter().filter(|&&byte| byte == format.dialect.syntax.line_end).count();
            return Err(
                text::bad_encoding(decoded.encoding).at(format!("{}, line {number}", self.files[index].location))
            );
        }
        let column = |(position, looks): (usize, Looks)| Column {
            name: format.header.as_ref().map_or(format!("c{}", position + 1), |names| names[position].clone()),
            meaning: Meaning { looks, ..Meaning::default() },
        };
        self.columns = looks.into_iter().enumerate().map(column).collect();
        if format.width > 0 {
            self.format = Format::Text(format);
        }
        // Even the first bytes of bzip2 take decoding a whole block.
        if decoded.compressed && self.files[index].size.is_some() {
            let (seen, _, rest) = head.into_parts();
            let text = Box::new(Cursor::new(seen).chain(rest));
            self.files[index].begun = Some(Arc::new(Mutex::new(Some(codec::Decoded { text, ..decoded }))));
        }
        Ok(())
    }

    fn examine_json(&mut self, head: &mut Head, need: &Need, temp_dir: &Path) -> Result<()> {
        self.columns = jsonl::sample_columns(head, &self.options.spelling)?;
        if head.bytes.trim_ascii().is_empty() {
            return Ok(());
        }
        let lacks = |name: &String| find_name(self.columns.iter().map(|column| column.name.as_str()), name).is_empty();
        let sampled_all = head.ended && self.files.len() == 1;
        let wants_more =
            need.every_column || self.columns.len() < 2 || (need.has_header && need.names.iter().any(lacks));
        let names = match &self.options.columns {
            Some(names) => Some(names.clone()),
            None if wants_more && !sampled_all && self.size.is_some() => {
                let (stop, progress, messages) =
                    (Stop::new(Default::default()), AtomicU64::new(0), Messages::default());
                let (stop, progress, messages, level) = (&stop, &progress, &messages, Level::best());
                let reading = Reading {
                    chunk_bytes: 256 << 10,
                    level,
                    temp_dir,
                    stop,
                    first_chunk: 0,
                    progress,
                    messages,
                    bad_rows: None,
                };
                Some(jsonl::all_keys(&self.files, self.options.encoding.as_deref(), reading)?)
            }
            None => None,
        };
        if let Some(names) = names {
            let known: std::collections::HashMap<String, Meaning> =
                self.columns.drain(..).map(|column| (column.name, column.meaning)).collect();
            self.columns = names
                .into_iter()
                .map(|name| Column { meaning: known.get(&name).cloned().unwrap_or_default(), name })
                .collect();
        }
        if self.columns.is_empty() {
            return Err(Error::data("its leading lines hold no JSON object with a key")
                .fix("write one object a line, as jq -c does"));
        }
        self.format = Format::JsonLines { closed: wants_more && self.options.columns.is_none() };
        Ok(())
    }

    fn name_columns(&mut self, need: &Need) -> Result<()> {
        let untyped = |name: String| Column { name, meaning: Meaning::default() };
        match (&self.format, &self.options.columns) {
            (Format::Blank, Some(names)) => self.columns = names.iter().cloned().map(untyped).collect(),
            (Format::Blank, None) => {
                crate::limits::check_columns(need.numbered)?;
                let mut names: Vec<String> = (1..=need.numbered).map(|number| format!("c{number}")).collect();
                for name in need.names.iter().chain(self.options.types.iter().map(|(name, _)| name)) {
                    names.extend((!names.contains(name)).then(|| name.clone()));
                }
                self.columns = names.into_iter().map(untyped).collect();
            }
            (_, Some(names)) if names.len() != self.columns.len() => {
                let cause =
                    format!("::columns= gives {}, but it is {}", count_of(names.len() as u64, "name"), self.describe());
                return Err(Error::usage(cause).fix("name every column, or give the right ::delimiter="));
            }
            (_, Some(names)) => {
                self.columns.iter_mut().zip(names).for_each(|(column, name)| column.name = name.clone())
            }
            (_, None) => {}
        }
        Ok(())
    }

    /// Some writers put a partition key in the files too. Then the files' column stands for it.
    fn drop_repeated_partitions(&mut self) {
        let own = self.columns.len() - self.partition_keys;
        for key in (0..self.partition_keys).rev() {
            if self.columns[..own].iter().any(|column| column.name == self.columns[own + key].name) {
                self.columns.remove(own + key);
                self.files.iter_mut().for_each(|file| drop(file.partitions.remove(key)));
                self.partition_keys -= 1;
            }
        }
    }

    /// The columns that are stored in the files.
    pub fn own_columns(&self) -> &[Column] {
        &self.columns[..self.columns.len() - self.partition_keys]
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.columns.iter().map(|column| column.name.as_str())
    }

    pub fn has_names(&self) -> bool {
        match &self.format {
            Format::Text(format) => format.header.is_some(),
            Format::Blank => false,
            Format::Index(index) => index.description.has_names,
            _ => true,
        }
    }

    /// A column by its name, or by its number counting from 1.
    pub fn column(&self, wanted: &str) -> Result<usize> {
        if let Some(number) = wanted.parse::<usize>().ok().filter(|number| (1..=self.columns.len()).contains(number)) {
            return Ok(number - 1);
        }
        match find_name(self.names(), wanted)[..] {
            [only] => Ok(only),
            [] => {
                let near = closest(self.names(), wanted)
                    .map_or(String::new(), |near| format!("did you mean {}? ", quoted(near)));
                let error = Error::usage(format!("there is no column {}", quoted(wanted))).at(&self.name);
                Err(error.fix(format!(
                    "{near}it was read as {}: {}",
                    self.describe(),
                    list_of(self.names().map(quoted))
                )))
            }
            ref several => {
                let numbers = list_of(several.iter().map(|position| position + 1));
                let error = Error::usage(format!("columns {numbers} are all called {}", quoted(wanted))).at(&self.name);
                Err(error.fix("give the number of the one you mean, and add ::header=yes"))
            }
        }
    }

    /// How it is read, such as `comma-separated with a header, 3 columns`.
    pub fn describe(&self) -> String {
        let format = match &self.format {
            Format::Blank => return "empty".into(),
            Format::Text(format) => {
                let kind = match format.width {
                    _ if self.is_workbook && self.notes.is_empty() => "a sheet".into(),
                    _ if self.is_workbook => "the first of its sheets (::sheet=NAME picks another)".into(),
                    1 => "lines".into(),
                    _ => format.dialect.describe(),
                };
                format!("{kind} with {} header", if format.header.is_some() { "a" } else { "no" })
            }
            Format::JsonLines { .. } => "JSON Lines".into(),
            Format::Parquet(_) => "Parquet".into(),
            Format::Frame(_) => "a data frame".into(),
            Format::Index(_) => "an index".into(),
        };
        let files = if self.files.len() > 1 {
            format!(", {}", count_of(self.files.len() as u64, "file"))
        } else {
            String::new()
        };
        format!("{format}, {}{files}", count_of(self.columns.len() as u64, "column"))
    }

    /// Roughly how many bytes its rows take. A pipe counts as larger than any file.
    pub fn weight(&self) -> u64 {
        self.size.map_or(u64::MAX, |size| size.saturating_mul(self.expansion))
    }

    /// Makes sure that it can be read more than once.
    pub fn keep(&self, temp_dir: &Path) -> Result<()> {
        if let Format::Frame(frame) = &self.format {
            return frame.take_in(true).map(drop);
        }
        self.files.iter().filter(|file| file.size.is_none()).try_for_each(|file| file.kept(temp_dir).map(drop))
    }

    /// Reads some of its files. `used` lists, in order, the columns that will be asked for.
    pub fn source<'a>(
        &'a self,
        files: Vec<&'a StoredFile>,
        used: &'a [usize],
        reading: Reading<'a>,
    ) -> Box<dyn Source + 'a> {
        match &self.format {
            Format::Text(format) => Box::new(TextSource::new(self, format, files, reading)),
            Format::JsonLines { closed } => Box::new(JsonSource::new(self, *closed, files, reading)),
            Format::Parquet(names) => Box::new(ParquetSource::new(self, names, used, files, reading)),
            Format::Frame(frame) => Box::new(frame.source(&self.files[0], reading.first_chunk)),
            Format::Index(index) => Box::new(index.source(reading.first_chunk)),
            Format::Blank => Box::new(JsonSource::new(self, false, Vec::new(), reading)),
        }
    }
}

fn refuse_binary(start: &[u8]) -> Result<()> {
    let unread = |what: &str, fix: &str| Err(Error::data(format!("this is {what}, which is not read")).fix(fix));
    let top = &start[..start.len().min(64)];
    match start {
        [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            unread("an .xls or password-protected workbook", "save it as .xlsx, without a password")
        }
        [b'O', b'R', b'C', 0..9, ..]
        | [b'O', b'b', b'j', 1, ..]
        | [b'S', b'E', b'Q', 6, ..]
        | [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => {
            unread("an ORC, Avro, Sequence or Arrow file", "export it as Parquet or text")
        }
        [b'P', b'A', b'R', b'1', 0x15, ..] | [b'P', b'K', 3, 4, ..] | [0x1f, 0x8b, ..] => {
            unread("a binary file inside a compressed one", "unpack it first")
        }
        _ if start.get(257..263).is_some_and(|magic| magic == b"ustar\0" || magic == b"ustar ") && top.contains(&0) => {
            unread("a tar archive", "unpack it first")
        }
        _ if top.len() >= 4 && top.iter().filter(|&&byte| byte == 0).count() * 4 >= top.len() => {
            Err(Error::data("it is full of zero bytes, so it is not UTF-8 text")
                .fix("if it is UTF-16 with no byte-order mark, add ::encoding=utf-16le"))
        }
        _ => Ok(()),
    }
}
