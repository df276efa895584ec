//! The types of columns and expressions, and the options by which text is parsed.

use std::fmt;

use arrow_schema::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::nested::Part;

/// What a column or an expression holds. Between stages any of these may travel as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// A cell of a text file: text, unless it is used as a number or a date.
    #[default]
    Cell,
    /// A number, a date or other text, as each row has it. Unlike cells, `9` and `9.00` are equal.
    Dynamic,
    Text,
    Bool,
    Int,
    /// Exact, with this many digits after the point.
    Decimal(u8),
    /// Each value keeps its own digits after the point. It is exact unless it has too many for
    /// that.
    Number,
    Float,
    Date,
    Timestamp,
    /// The literal `NULL`.
    Null,
    /// The text of this and the next two is JSON. [`ColumnType::parts`] says what they hold.
    List,
    Struct,
    Map,
}

impl Type {
    pub fn of(stored: &DataType) -> Self {
        match stored {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Bool,
            DataType::UInt64 => Self::Decimal(0),
            DataType::Decimal32(_, scale)
            | DataType::Decimal64(_, scale)
            | DataType::Decimal128(_, scale)
            | DataType::Decimal256(_, scale) => Self::Decimal((*scale).clamp(0, 38) as u8),
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Timestamp(..) => Self::Timestamp,
            DataType::Dictionary(_, values) => Self::of(values),
            // These print as times of day and as numbers, and are put in order as such.
            DataType::Time32(_) | DataType::Time64(_) | DataType::Duration(_) => Self::Cell,
            DataType::List(_)
            | DataType::LargeList(_)
            | DataType::ListView(_)
            | DataType::LargeListView(_)
            | DataType::FixedSizeList(..) => Self::List,
            DataType::Struct(_) => Self::Struct,
            DataType::Map(..) => Self::Map,
            other if other.is_integer() => Self::Int,
            other if other.is_floating() => Self::Float,
            _ => Self::Text,
        }
    }

    /// The Arrow type, where that depends neither on the data nor on parts.
    pub fn arrow(self) -> Option<DataType> {
        Some(match self {
            Self::Cell | Self::Dynamic | Self::Number => return None,
            Self::List | Self::Struct | Self::Map => return None,
            Self::Text | Self::Null => DataType::Utf8,
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int64,
            Self::Decimal(scale) => DataType::Decimal128(38, scale as i8),
            Self::Float => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        })
    }

    /// Whether it is read as a number or a date where one is needed. That includes `Dynamic`, such
    /// as the type of `cell + 1`.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Cell | Self::Dynamic | Self::Text)
    }

    pub fn is_exact(self) -> bool {
        matches!(self, Self::Int | Self::Decimal(_) | Self::Number)
    }

    pub fn is_numeric(self) -> bool {
        self.is_exact() || self == Self::Float
    }

    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp)
    }

    pub fn is_nested(self) -> bool {
        matches!(self, Self::List | Self::Struct | Self::Map)
    }

    /// The digits after the point that all values have.
    pub fn scale(self) -> u8 {
        match self {
            Self::Decimal(scale) => scale,
            _ => 0,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Cell | Self::Text => "text",
            Self::Dynamic => "number or date",
            Self::Bool => "boolean",
            Self::Int => "integer",
            Self::Decimal(_) | Self::Number => "number",
            Self::Float => "float",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Null => "NULL",
            Self::List => "list",
            Self::Struct => "struct",
            Self::Map => "map",
        })
    }
}

/// How a table writes its numbers and dates, where the user has said.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ParseOptions {
    /// `,` or `.`. Once it is known, the other one may group thousands.
    pub decimal: Option<u8>,
    /// A `strftime` pattern.
    pub dates: Option<String>,
}

impl ParseOptions {
    /// Whether the pattern goes before reading digits as a number. A count of days or seconds is in
    /// order as it is.
    pub fn reads_digits_as_dates(&self) -> bool {
        let has_only_digits = |pattern: &str| {
            let between_fields: String = pattern
                .split('%')
                .flat_map(|field| field.chars().skip(1))
                .collect();
            matches!(between_fields.as_str(), "" | ".")
        };
        self.dates
            .as_deref()
            .is_some_and(|pattern| pattern != "%s" && has_only_digits(pattern))
    }
}

/// All that is known of a column besides its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ColumnType {
    pub ty: Type,
    pub parse_options: ParseOptions,
    /// The type it has in a Parquet file or a data frame, and keeps when passed along.
    pub stored: Option<DataType>,
    pub extension: Option<Extension>,
    /// JSON had its cells without quotes. Those that are numbers, booleans, arrays or objects are
    /// written as such, and it changes nothing else.
    pub is_bare: bool,
    /// What a list, a struct or a map holds. For untyped cells of JSON, these are the parts that
    /// the leading rows had, and only suggest how to write them.
    pub parts: Vec<Part>,
}

/// What Parquet and Arrow say of a column beyond its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Extension {
    Uuid,
    Json,
}

impl ColumnType {
    /// Whether any text can be written as its stored type.
    pub fn takes_any_text(&self) -> bool {
        fn is_string(stored: &DataType) -> bool {
            stored.is_string()
                || matches!(stored, DataType::Dictionary(_, values) if values.is_string())
        }
        self.ty.is_text() && self.extension.is_none() && self.stored.as_ref().is_none_or(is_string)
    }

    /// Whether it is stored as timestamps with a zone.
    pub fn is_instant(&self) -> bool {
        matches!(self.stored, Some(DataType::Timestamp(_, Some(_))))
    }
}

impl From<Type> for ColumnType {
    fn from(ty: Type) -> Self {
        Self {
            ty,
            ..Self::default()
        }
    }
}
