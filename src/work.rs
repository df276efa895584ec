//! What can be asked of mapjoin. Each field is the command's option of the same name.

use std::str::FromStr;

use arrow_array::RecordBatchReader;
use mapjoin_formats::{Frame, TableSpec};
use mapjoin_plan::JoinKind;
use mapjoin_types::{Error, KeyNormalization, Result};

use crate::plans::Period;

/// Files or Arrow batches. A string is a file, a folder, a glob or a URL, with any `::option=value`
/// after it.
#[derive(Clone, Debug)]
pub struct Table {
    names: Vec<String>,
    frame: Option<Frame>,
}

impl Table {
    /// Several files, folders or globs, read one after another.
    pub fn of_files(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            names: names.into_iter().map(Into::into).collect(),
            frame: None,
        }
    }

    /// Arrow batches, which are not copied. `name` stands for them in messages and in clashing
    /// column names.
    pub fn of_batches(name: &str, batches: impl RecordBatchReader + Send + 'static) -> Self {
        Self {
            names: vec![name.into()],
            frame: Some(Frame::new(Box::new(batches))),
        }
    }

    pub(crate) fn spec(&self) -> Result<TableSpec> {
        if self.names.is_empty() {
            return Err(Error::usage("a table needs at least one file"));
        }
        Ok(TableSpec {
            frame: self.frame.clone(),
            ..TableSpec::of_all(&self.names)?
        })
    }
}

impl From<&str> for Table {
    fn from(name: &str) -> Self {
        Self::of_files([name])
    }
}

/// Which rows a join keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Each pair of rows that match.
    Inner,
    /// Those, and the stream's other rows.
    Left,
    /// Those, and at the end the lookup's other rows.
    Right,
    /// Those, and the other rows of both.
    Full,
    /// The stream's rows that match, once each.
    Semi,
    /// The stream's rows that do not.
    Anti,
}

impl Kind {
    /// Each kind, with the name of its option.
    pub const NAMED: [(&str, Self); 6] = [
        ("inner", Self::Inner),
        ("left", Self::Left),
        ("right", Self::Right),
        ("full", Self::Full),
        ("semi", Self::Semi),
        ("anti", Self::Anti),
    ];

    pub(crate) fn planned(self) -> JoinKind {
        match self {
            Self::Inner => JoinKind::Inner,
            Self::Left => JoinKind::Left,
            Self::Right => JoinKind::Right,
            Self::Full => JoinKind::Full,
            Self::Semi => JoinKind::Semi,
            Self::Anti => JoinKind::Anti,
        }
    }
}

/// What to do where a lookup has a key more than once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Duplicates {
    /// Each match gives a row.
    #[default]
    All,
    /// The first counts.
    First,
    /// The last counts.
    Last,
    /// The run fails.
    Error,
}

impl Duplicates {
    pub(crate) fn planned(self) -> mapjoin_plan::Duplicates {
        match self {
            Self::All => mapjoin_plan::Duplicates::All,
            Self::First => mapjoin_plan::Duplicates::First,
            Self::Last => mapjoin_plan::Duplicates::Last,
            Self::Error => mapjoin_plan::Duplicates::Error,
        }
    }
}

impl FromStr for Duplicates {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        clap::ValueEnum::from_str(name, true)
            .map_err(|_| Error::usage("duplicates is one of all, first, last and error"))
    }
}

/// Which differences between keys do not count. By default all do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyComparison {
    /// `a` equals `A`.
    pub ignore_case: bool,
    /// White space at the ends is left out.
    pub trim: bool,
    /// Keys compare under Unicode's NFKC: full-width forms equal plain ones, and accents however
    /// they are composed.
    pub normalize: bool,
    /// `007` equals `7.0`.
    pub numeric: bool,
    /// Keys are IPv4 or IPv6 addresses.
    pub ip: bool,
}

impl KeyComparison {
    pub(crate) fn normalization(self) -> KeyNormalization {
        KeyNormalization {
            ignore_case: self.ignore_case,
            trim: self.trim,
            normalize: self.normalize,
            numeric: self.numeric,
            ip: self.ip,
            ..KeyNormalization::default()
        }
    }
}

/// A small table, and how the stream is joined to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lookup {
    /// Which rows are kept.
    pub kind: Kind,
    /// The small table.
    pub table: Table,
    /// Pairs of the stream's column and the lookup's, by name or by number from 1.
    pub keys: Vec<(String, String)>,
    /// The stream's column and the lookup's. The latest row at or before the stream's value
    /// matches.
    pub asof: Option<(String, String)>,
    /// The stream's column, and the lookup's low and high. Rows whose range holds the value match.
    pub between: Option<(String, String, String)>,
    /// The columns to append. By default, all but the keys.
    pub take: Option<Vec<String>>,
    /// What stands in for a missing match.
    pub fill: Option<String>,
    /// What to do with repeated keys.
    pub duplicates: Duplicates,
    /// How keys compare.
    pub comparison: KeyComparison,
    /// A file for the stream's rows that find no match.
    pub unmatched: Option<String>,
}

impl Lookup {
    /// A lookup with no keys yet.
    pub fn new(kind: Kind, table: impl Into<Table>) -> Self {
        let (keys, asof, between, take, fill, duplicates, comparison, unmatched) =
            Default::default();
        Self {
            kind,
            table: table.into(),
            keys,
            asof,
            between,
            take,
            fill,
            duplicates,
            comparison,
            unmatched,
        }
    }

    /// Adds a key that both tables call the same.
    pub fn on(self, column: &str) -> Self {
        self.on_pair(column, column)
    }

    /// Adds a key.
    pub fn on_pair(mut self, stream_column: &str, lookup_column: &str) -> Self {
        self.keys.push((stream_column.into(), lookup_column.into()));
        self
    }
}

/// Streams a table past any number of lookups.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Join {
    /// The big table.
    pub stream: Table,
    /// Applied in order.
    pub lookups: Vec<Lookup>,
    /// A SQL condition on the joined row, as in `--where`. Only the rows that meet it are kept.
    pub filter: Option<String>,
    /// The result's columns. By default, the stream's and then each lookup's.
    pub select: Option<Vec<String>>,
    /// Columns to sort by, each perhaps followed by `:desc`.
    pub sort: Vec<String>,
}

impl Join {
    /// A join with no lookups yet.
    pub fn new(stream: impl Into<Table>) -> Self {
        Self {
            stream: stream.into(),
            lookups: Vec::new(),
            filter: None,
            select: None,
            sort: Vec::new(),
        }
    }

    /// Adds a lookup.
    pub fn with(mut self, lookup: Lookup) -> Self {
        self.lookups.push(lookup);
        self
    }
}

/// A query.
///
/// ```
/// use mapjoin::{Job, Sql};
///
/// let query = Sql::new("SELECT c1, sum(c3) FROM orders GROUP BY 1").with("orders", "examples/brands/order.txt");
/// let mut rows = 0;
/// for batch in Job::from(query).batches()? {
///     rows += batch?.num_rows();
/// }
/// assert_eq!(rows, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sql {
    /// One `SELECT`.
    pub query: String,
    /// Tables, by the names that the query uses.
    pub tables: Vec<(String, Table)>,
}

impl Sql {
    /// A query with no named tables yet.
    pub fn new(query: impl Into<String>) -> Self {
        Self {
            query: query.into(),
            tables: Vec::new(),
        }
    }

    /// Names a table.
    pub fn with(mut self, name: &str, table: impl Into<Table>) -> Self {
        self.tables.push((name.into(), table.into()));
        self
    }
}

/// Counts each period's customers by what they bought in the period before.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cohort {
    /// The order log.
    pub orders: Table,
    /// The column that says who bought.
    pub customer: String,
    /// The column that says when.
    pub date: String,
    /// The column that says where. Without it there are only totals.
    pub segment: Option<String>,
    /// The segments to report. By default, all but `converted_from`.
    pub only: Vec<String>,
    /// The segments whose customers count as converted. By default, all that are not reported.
    pub converted_from: Vec<String>,
    /// How long a period is.
    pub period: Period,
    /// An SVG file to draw the result in.
    pub chart: Option<String>,
}

impl Cohort {
    /// Yearly totals.
    pub fn new(orders: impl Into<Table>, customer: &str, date: &str) -> Self {
        let (segment, only, converted_from, period, chart) = Default::default();
        Self {
            orders: orders.into(),
            customer: customer.into(),
            date: date.into(),
            segment,
            only,
            converted_from,
            period,
            chart,
        }
    }
}

/// Builds a lookup once, as an `.mjx` file that serves wherever a table does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Index {
    /// The table to index.
    pub table: Table,
    /// Its key columns.
    pub keys: Vec<String>,
    /// How keys compare. A join that compares otherwise has to rebuild the index.
    pub comparison: KeyComparison,
}

impl Index {
    /// An index on exact keys.
    pub fn new(table: impl Into<Table>, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            table: table.into(),
            keys: keys.into_iter().map(Into::into).collect(),
            comparison: KeyComparison::default(),
        }
    }
}
