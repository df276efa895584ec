//! Works out a text file's delimiter and header from its leading rows and the names that the command uses.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use mapjoin_scan::{Bump, Cell, Quoting, Row, read_row, unquote};
use mapjoin_values::number::{Digits, is_misspelt};
use mapjoin_values::{Error, Looks, Result, date};
use serde::{Deserialize, Serialize};

use super::head::Head;
use crate::limits;
use crate::names::loosely;
use crate::spec::{DELIMITER_NAMES, FormatName, Options};
use crate::style::{Dialect, Nulls};
use crate::table::Need;

const HEADER_ROWS: usize = 50;
const SAMPLE_ROWS: usize = 200;
/// How far to read on for a few whole rows, when the first is a very long quoted one.
const LONGEST_SAMPLE: usize = 16 << 20;

/// How one text file is written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextFormat {
    pub dialect: Dialect,
    /// Zero if the file has no rows at all.
    pub width: usize,
    pub header: Option<Vec<String>>,
    /// Everything before the first row of data.
    pub(crate) preamble: Vec<u8>,
    /// The header's place in the preamble, without its line end.
    pub(crate) header_bytes: Range<usize>,
    /// Rows with content that were passed over above the header.
    pub(crate) titles: usize,
}

struct SampleRow<'t> {
    bytes: Range<usize>,
    next: usize,
    /// None if its quotes are malformed.
    cells: Vec<Cow<'t, str>>,
}

impl SampleRow<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

/// The leading rows as one delimiter would have them.
struct Trial<'t> {
    dialect: Dialect,
    rows: Vec<SampleRow<'t>>,
    cut_short: bool,
    /// The row that holds the most of the names, and how many.
    named: Option<(usize, usize)>,
}

/// The commonest width, and how many rows have it. Of equally common ones, the first.
fn usual_width(rows: &[SampleRow]) -> (usize, usize) {
    let mut counts = HashMap::new();
    for (position, row) in rows.iter().enumerate().filter(|(_, row)| !row.cells.is_empty()) {
        counts.entry(row.cells.len()).or_insert((0, Reverse(position))).0 += 1;
    }
    counts.into_iter().max_by_key(|&(_, rank)| rank).map_or((1, 0), |(width, (count, _))| (width, count))
}

impl<'t> Trial<'t> {
    fn new(dialect: Dialect, text: &'t [u8], start: usize, ended: bool, need: &Need) -> Self {
        let (mut rows, mut ends, mut at, mut cut_short) = (Vec::new(), Vec::new(), start, false);
        let mut scratch = Bump::new();
        while at < text.len() && rows.len() < SAMPLE_ROWS && !cut_short {
            match read_row(text, at, ended, &dialect.syntax, None, &mut ends) {
                Row::Incomplete => cut_short = true,
                Row::Empty { next } => at = next,
                Row::Bad { next, .. } => {
                    rows.push(SampleRow { bytes: at..next, next, cells: Vec::new() });
                    at = next;
                }
                Row::Cells { next } => {
                    let mut cell_start = at;
                    let cells = ends.iter().take(limits::COLUMNS + 1).map(|&end| {
                        // The start of a long cell says all that we ask of it.
                        let raw = &text[cell_start..(end as usize).min(cell_start + (64 << 10))];
                        cell_start = end as usize + dialect.syntax.delimiter.len();
                        if !raw.starts_with(b"\"") || dialect.syntax.quoting == Quoting::Off {
                            return String::from_utf8_lossy(raw);
                        }
                        scratch.reset();
                        let raw = Cell::copied(raw, &scratch);
                        unquote(raw, &scratch).unwrap_or(raw).to_string().into()
                    });
                    let cells = cells.collect();
                    rows.push(SampleRow { bytes: at..ends[ends.len() - 1] as usize, next, cells });
                    at = next;
                }
            }
        }
        let mut trial = Self { dialect, rows, cut_short, named: None };
        trial.named = trial.find_header(need);
        trial
    }

    fn find_header(&self, need: &Need) -> Option<(usize, usize)> {
        let loose = |names: &[String]| names.iter().map(|name| loosely(name).into_owned()).collect::<HashSet<_>>();
        let (names, mut at_top) = (loose(&need.names), loose(&need.guesses));
        at_top.extend(names.iter().cloned());
        let top = self.rows.iter().position(|row| row.filled() > 0)?;
        let rank = |(position, row): (usize, &SampleRow)| {
            let wanted = if position == top { &at_top } else { &names };
            let held: HashSet<_> = row
                .cells
                .iter()
                .filter(|_| !wanted.is_empty())
                .filter_map(|cell| wanted.get(&*loosely(cell)))
                .collect();
            let held = held.len();
            let below = &self.rows[position + 1..];
            let fits = || below.is_empty() || usual_width(below).0 == row.cells.len();
            // A title that happens to be one of the names stands alone in its row.
            (held > 0)
                .then(|| (fits() || (position == top && row.filled() > 1), held, row.filled() > 1, Reverse(position)))
        };
        let (_, held, _, Reverse(position)) = self.rows.iter().enumerate().take(HEADER_ROWS).filter_map(rank).max()?;
        Some((position, held))
    }

    /// The share of the rows from the header on that are cut into the usual number of cells, if that is two or more.
    fn evenness(&self) -> f64 {
        let rows = &self.rows[self.named.map_or(0, |(position, _)| position)..];
        match usual_width(rows) {
            _ if self.named.is_some() && rows[0].cells.len() == 1 => 0.0,
            _ if self.named.is_some() => {
                rows.iter().filter(|row| row.cells.len() == rows[0].cells.len()).count().max(rows.len().div_ceil(2))
                    as f64
                    / rows.len() as f64
            }
            (1, _) if rows.first().is_some_and(|row| row.cells.len() > 1) && self.delimiter() == "\t" => 0.5,
            (1, _) => 0.0,
            (_, count) => count as f64 / rows.len() as f64,
        }
    }

    fn delimiter(&self) -> &str {
        &self.dialect.syntax.delimiter
    }
}

/// Picks the delimiter. `None` means that the file has one column.
fn choose(trials: &[Trial]) -> Result<Option<usize>> {
    let held = |trial: &Trial| trial.named.map_or(0, |(_, held)| held);
    let most = trials.iter().map(held).max().unwrap_or(0);
    let fitting = |least: f64, delimiters: &[&str]| -> Vec<usize> {
        let fits =
            |trial: &Trial| held(trial) == most && delimiters.contains(&trial.delimiter()) && trial.evenness() >= least;
        (0..trials.len()).filter(|&index| fits(&trials[index])).collect()
    };
    let (control, punctuation) = (["\t", "\x01"], [",", ";", "|"]);
    let rounds = [fitting(1.0, &control), fitting(0.51, &control), fitting(1.0, &punctuation), fitting(0.5, &control)];
    let rounds = rounds.into_iter().chain([fitting(0.5, &punctuation), fitting(0.5, &[" "])]);
    match rounds.into_iter().find(|round| !round.is_empty()).as_deref() {
        None => Ok(None),
        Some(&[only]) => Ok(Some(only)),
        Some(tied) => {
            let ways: Vec<String> = tied.iter().map(|&index| trials[index].dialect.describe()).collect();
            Err(Error::usage(format!("it could be {}", ways.join(" or ")))
                .fix("say which, with --delimiter or ::delimiter="))
        }
    }
}

/// Returns the format, and what each column's leading cells look like.
pub(crate) fn sniff(head: &mut Head, options: &Options, need: &Need, is_csv: bool) -> Result<(TextFormat, Vec<Looks>)> {
    let lead = head.lead(options.skip)?;
    let dialect = |delimiter: &str| {
        let mut dialect = Dialect::new(delimiter);
        dialect.syntax.line_end = lead.line_end;
        dialect.with(options)
    };
    let given =
        options.delimiter.as_deref().or(lead.delimiter.as_deref()).or(options.format.and_then(FormatName::delimiter));
    let candidates: Vec<&str> = match given {
        Some(delimiter) => vec![delimiter],
        None => DELIMITER_NAMES
            .iter()
            .map(|(_, value)| *value)
            .filter(|&value| value != " " || !need.never_spaces)
            .collect(),
    };
    let unnamed = Need::default();
    let names = if options.header == Some(false) { &unnamed } else { need };
    let mut text;
    let mut trials = loop {
        text = head.lines(lead.line_end);
        let trial = |delimiter: &&str| Trial::new(dialect(delimiter), &text, lead.start, head.ended, names);
        let present = |delimiter: &&&str| {
            *delimiter == &candidates[0] || memchr::memmem::find(&text, delimiter.as_bytes()).is_some()
        };
        let trials: Vec<Trial> = candidates.iter().filter(present).map(trial).collect();
        let wants_more = |trial: &Trial| {
            trial.rows.len() < if head.bytes.len() < LONGEST_SAMPLE { 3 } else { usize::from(!trial.cut_short) }
        };
        if !(trials.iter().any(wants_more) && head.grow()?) {
            break trials;
        }
    };
    if let Some(columns) = options.columns.as_ref().filter(|_| given.is_none()) {
        let fits = |trial: &Trial| usual_width(&trial.rows).0 == columns.len();
        if trials.iter().any(fits) {
            trials.retain(fits);
        }
    }
    let trial = match if given.is_some() { Some(0) } else { choose(&trials)? } {
        Some(index) => trials.swap_remove(index),
        None => {
            let mut single = dialect("\t");
            if is_csv && options.quote.is_none() {
                single.syntax.quoting = Quoting::Strict;
            }
            Trial::new(single, &text, lead.start, head.ended, names)
        }
    };
    let header = header_row(&trial, options, need)?;
    let data = &trial.rows[header.map_or(0, |position| position + 1)..];
    let header = header.map(|position| (&trial.rows[position], position));
    let width = header.map_or(if data.is_empty() { 0 } else { usual_width(data).0 }, |(row, _)| row.cells.len());
    limits::check_columns(width)?;
    let looks = |column: usize| {
        let cells = data.iter().filter(|row| row.cells.len() == width).map(|row| &row.cells[column]);
        let cells = cells.filter(|&cell| cell != "\\N" && Some(&**cell) != options.null.as_deref());
        Looks::of(cells.map(|cell| cell.as_bytes()), &options.spelling)
    };
    let format = TextFormat {
        width,
        header: header.map(|(row, _)| row.cells.iter().map(Cow::to_string).collect()),
        preamble: text[..header.map_or(lead.start, |(row, _)| row.next).min(text.len())].into(),
        header_bytes: header.map_or(0..0, |(row, _)| row.bytes.clone()),
        titles: header.map_or(0, |(_, position)| trial.rows[..position].iter().filter(|row| row.filled() > 0).count()),
        dialect: trial.dialect.clone(),
    };
    Ok((format, (0..width).map(looks).collect()))
}

fn header_row(trial: &Trial, options: &Options, need: &Need) -> Result<Option<usize>> {
    let Some(top) = trial.rows.iter().position(|row| row.filled() > 0 || row.cells.is_empty()) else { return Ok(None) };
    if let Some((position, _)) = trial.named {
        return Ok(Some(position));
    }
    let is_value = |cell: &Cow<str>| {
        let cell = cell.as_bytes();
        Digits::default().read(cell, None)
            || is_misspelt(cell)
            || date::parse(cell, &options.spelling).is_some()
            || date::is_ambiguous(cell)
    };
    let row = &trial.rows[top];
    let has_header = match options.header {
        Some(said) => said,
        None if need.has_header => true,
        None if need.numbered > 0 || trial.dialect.nulls == Nulls::Marked => false,
        None if !row.cells.iter().any(is_value) => true,
        None => {
            let error = Error::usage("its first row holds a number or a date, so it may be data or a header");
            return Err(error.fix("say which, with --header or --no-header, or name its columns with ::columns=a,b,c"));
        }
    };
    if has_header && row.cells.is_empty() {
        return Err(Error::data("its header has a quote that is not closed properly").fix("mend it, or add ::quote=no"));
    }
    Ok(has_header.then_some(top))
}
