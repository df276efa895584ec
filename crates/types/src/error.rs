//! The one error type, and helpers for wording its messages.

use std::fmt::{self, Display};
use std::io;

use arrow_schema::ArrowError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call is wrong: an option, a column name, the query.
    Usage,
    /// The data is bad, or reading or writing it failed.
    Data,
    /// The reader of the output went away.
    Closed,
    /// The run was told to stop.
    Cancelled,
    /// mapjoin itself is at fault.
    Bug,
    /// A cluster task was given a part of a file that does not end at a row. Its driver deals with
    /// that.
    #[doc(hidden)]
    BadCut,
}

/// What went wrong, where, and how to fix it.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    place: Option<String>,
    cause: String,
    /// A part of the query, with a mark under the place.
    excerpt: Option<String>,
    fix: Option<String>,
    row: Option<usize>,
    culprit: Option<Culprit>,
    is_about_storage: bool,
}

/// A bad value that has left its file behind. Its line is found by reading the table again.
#[derive(Clone, Debug)]
pub struct Culprit {
    pub table: usize,
    pub column: usize,
    pub value: Vec<u8>,
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, cause: impl Display) -> Self {
        Self(Box::new(Details {
            kind,
            place: None,
            cause: cause.to_string(),
            excerpt: None,
            fix: None,
            row: None,
            culprit: None,
            is_about_storage: false,
        }))
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

#[doc(hidden)]
impl Error {
    pub fn usage(cause: impl Display) -> Self {
        Self::new(ErrorKind::Usage, cause)
    }

    pub fn data(cause: impl Display) -> Self {
        Self::new(ErrorKind::Data, cause)
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "interrupted")
    }

    pub fn fix(mut self, fix: impl Display) -> Self {
        self.0.fix = Some(fix.to_string());
        self
    }

    /// Says where it happened, unless that is known already.
    pub fn at(mut self, place: impl Display) -> Self {
        self.0.place.get_or_insert_with(|| place.to_string());
        self
    }

    /// Says where it happened, given the place that it has so far.
    pub fn with_place(mut self, place: impl FnOnce(Option<&str>) -> String) -> Self {
        self.0.place = Some(place(self.0.place.as_deref()));
        self
    }

    /// Puts the place into the cause, to make room for another.
    pub fn without_place(mut self) -> Self {
        if let Some(place) = self.0.place.take() {
            self.0.cause = format!("{} in {place}", self.0.cause);
        }
        self
    }

    /// Whether reading or writing failed, whatever the data.
    pub fn is_about_storage(&self) -> bool {
        self.0.is_about_storage
    }

    pub fn has_place(&self) -> bool {
        self.0.place.is_some()
    }

    pub fn in_query(mut self, place: String, excerpt: String) -> Self {
        if !self.has_place() {
            self.0.place = Some(place);
            self.0.excerpt = Some(excerpt);
        }
        self
    }

    /// Marks the row of a batch that caused it, for a caller who knows where that row came from.
    pub fn in_row(mut self, row: usize) -> Self {
        self.0.row = Some(row);
        self
    }

    pub fn caused_by(mut self, culprit: Culprit) -> Self {
        self.0.culprit = Some(culprit);
        self
    }

    pub fn take_culprit(&mut self) -> Option<Culprit> {
        self.0.culprit.take()
    }

    pub fn take_row(&mut self) -> Option<usize> {
        self.0.row.take()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(place) = &self.0.place {
            write!(f, "{}: ", printable(place).replace('\n', "\\n"))?;
        }
        f.write_str(&printable(&self.0.cause))?;
        self.0
            .excerpt
            .iter()
            .try_for_each(|excerpt| write!(f, "\n{excerpt}"))?;
        self.0
            .fix
            .iter()
            .try_for_each(|fix| write!(f, "\n  fix: {}", printable(fix)))
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(ours) => ours,
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                Self::new(ErrorKind::Closed, error)
            }
            Err(error) => {
                let mut ours = Self::data(
                    error
                        .to_string()
                        .split(" (os error")
                        .next()
                        .unwrap_or_default(),
                );
                ours.0.is_about_storage = true;
                ours
            }
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::IoError(_, error) => error.into(),
            ArrowError::ExternalError(error) => error
                .downcast::<Self>()
                .map_or_else(Self::data, |ours| *ours),
            error => Self::data(error),
        }
    }
}

/// Users' text for a message: in quotes, cut short, with nothing in it that a terminal would obey
/// or hide.
pub fn quoted(text: impl AsRef<[u8]>) -> String {
    const LONGEST: usize = 60;
    let bytes = text.as_ref();
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(4 * LONGEST + 4)]);
    let shown: String = text.chars().take(LONGEST).collect();
    format!(
        "{shown:?}{}",
        if shown.len() < text.len() { "…" } else { "" }
    )
}

/// A message with nothing in it that a terminal would obey, but for line ends. Names of files and
/// columns may hold such.
pub fn printable(message: &str) -> String {
    let is_obeyed = |c: char| {
        (c.is_control() && c != '\n')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut shown = String::with_capacity(message.len());
    for c in message.chars() {
        if is_obeyed(c) {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
    }
    shown
}

pub fn thousands(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(",")
}

/// `1 row`, `2,000 rows`.
pub fn count_of(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        thousands(count),
        if count == 1 { "" } else { "s" }
    )
}

pub fn size_of_bytes(bytes: u64) -> String {
    match bytes {
        ..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.0} kB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

/// The first few items, separated by commas.
pub fn list_of(items: impl IntoIterator<Item = impl Display>) -> String {
    const MOST: usize = 30;
    let mut items = items.into_iter();
    let shown: Vec<String> = items
        .by_ref()
        .take(MOST)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
