//! An index's description as the JSON that its file holds. It has only plain values, so that
//! renaming a type cannot change the format.

use arrow_ipc::convert::try_schema_from_ipc_buffer;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, Schema};
use mapjoin_scan::{Quoting, Syntax};
use mapjoin_types::number::PRECISION;
use mapjoin_types::{ColumnType, Error, KeyNormalization, ParseOptions, Result, Type};
use serde::{Deserialize, Serialize};

use super::description::{IndexDescription, SourceFile};
use crate::columnar::EXTENSIONS;
use crate::style::{Dialect, Nulls};
use crate::table::Column;

#[derive(Serialize, Deserialize)]
struct StoredDescription {
    columns: Vec<StoredColumn>,
    has_names: bool,
    keys: Vec<StoredKey>,
    dialect: Option<StoredDialect>,
    #[serde(default)]
    revision: u8,
    sources: Vec<SourceFile>,
}

#[derive(Serialize, Deserialize)]
struct StoredColumn {
    name: String,
    #[serde(rename = "type")]
    ty: String,
    scale: u8,
    decimal: Option<char>,
    dates: Option<String>,
    /// An Arrow IPC schema of one field, in hexadecimal.
    arrow: Option<String>,
    /// The name of its Arrow extension type.
    #[serde(default)]
    extension: Option<String>,
    #[serde(default)]
    bare: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredKey {
    column: usize,
    ignore_case: bool,
    trim: bool,
    #[serde(default)]
    normalize: bool,
    numeric: bool,
    ip: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredDialect {
    delimiter: String,
    quoting: String,
    /// `None` if only `\N` is NULL.
    null: Option<String>,
}

fn types(scale: u8) -> [(&'static str, Type); 10] {
    use Type::*;
    [
        ("cell", Cell),
        ("text", Text),
        ("bool", Bool),
        ("int", Int),
        ("decimal", Decimal(scale)),
        ("number", Number),
        ("float", Float),
        ("date", Date),
        ("timestamp", Timestamp),
        ("null", Null),
    ]
}

const QUOTINGS: [(&str, Quoting); 3] = [
    ("off", Quoting::Off),
    ("strict", Quoting::Strict),
    ("lenient", Quoting::Lenient),
];

/// The word for `value`, or else the first.
fn word_for<T: PartialEq>(words: &[(&str, T)], value: T) -> String {
    words
        .iter()
        .find(|(_, known)| *known == value)
        .unwrap_or(&words[0])
        .0
        .into()
}

fn value_of<T: Copy>(words: &[(&str, T)], word: &str) -> Option<T> {
    words
        .iter()
        .find(|(known, _)| *known == word)
        .map(|(_, value)| *value)
}

impl IndexDescription {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let columns = self.columns.iter().map(StoredColumn::of);
        let stored = StoredDescription {
            columns: columns.collect::<Result<_>>()?,
            has_names: self.has_names,
            keys: self.keys.iter().map(StoredKey::of).collect(),
            dialect: self.dialect.as_ref().map(StoredDialect::of),
            revision: self.revision,
            sources: self.sources.clone(),
        };
        serde_json::to_vec(&stored).map_err(Error::data)
    }

    /// `None` if they are damaged.
    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let stored: StoredDescription = serde_json::from_slice(bytes).ok()?;
        if stored
            .keys
            .iter()
            .any(|key| key.column >= stored.columns.len())
        {
            return None;
        }
        let columns = stored.columns.into_iter().map(StoredColumn::restore);
        let dialect = match stored.dialect {
            Some(dialect) => Some(dialect.restore()?),
            None => None,
        };
        Some(Self {
            columns: columns.collect::<Option<_>>()?,
            has_names: stored.has_names,
            keys: stored.keys.into_iter().map(StoredKey::restore).collect(),
            dialect,
            sources: stored.sources,
            revision: stored.revision,
        })
    }
}

impl StoredColumn {
    fn of(Column { name, column_type }: &Column) -> Result<Self> {
        let scale = column_type.ty.scale();
        let extension_name = |extension| word_for(&EXTENSIONS, extension);
        // A nested type follows from its Arrow type.
        let ty = Some(column_type.ty).filter(|ty| !ty.is_nested());
        Ok(Self {
            name: name.clone(),
            ty: word_for(&types(scale), ty.unwrap_or(Type::Text)),
            scale,
            decimal: column_type.parse_options.decimal.map(char::from),
            dates: column_type.parse_options.dates.clone(),
            arrow: column_type.stored.as_ref().map(encode_type).transpose()?,
            extension: column_type.extension.map(extension_name),
            bare: column_type.is_bare,
        })
    }

    fn restore(self) -> Option<Column> {
        let stored = match &self.arrow {
            Some(text) => Some(decode_type(text)?),
            None => None,
        };
        let ty = value_of(&types(self.scale.min(PRECISION)), &self.ty)?;
        let nested = stored.as_ref().map(ColumnType::of_stored);
        let nested = nested.filter(|column_type| column_type.ty.is_nested());
        let column_type = ColumnType {
            parse_options: ParseOptions {
                decimal: self.decimal.map(|mark| mark as u8),
                dates: self.dates,
            },
            stored,
            extension: self.extension.and_then(|name| value_of(&EXTENSIONS, &name)),
            is_bare: self.bare,
            ..nested.unwrap_or(ty.into())
        };
        Some(Column {
            name: self.name,
            column_type,
        })
    }
}

fn encode_type(data_type: &DataType) -> Result<String> {
    let schema = Schema::new(vec![Field::new("", data_type.clone(), true)]);
    let bytes = StreamWriter::try_new(Vec::new(), &schema)?.into_inner()?;
    Ok(hex::encode(bytes))
}

fn decode_type(text: &str) -> Option<DataType> {
    let bytes = hex::decode(text).ok()?;
    let schema = try_schema_from_ipc_buffer(&bytes).ok()?;
    Some(schema.fields().first()?.data_type().clone())
}

impl StoredKey {
    fn of(&(column, normalization): &(usize, KeyNormalization)) -> Self {
        Self {
            column,
            ignore_case: normalization.ignore_case,
            trim: normalization.trim,
            normalize: normalization.normalize,
            numeric: normalization.numeric,
            ip: normalization.ip,
        }
    }

    fn restore(self) -> (usize, KeyNormalization) {
        let normalization = KeyNormalization {
            ignore_case: self.ignore_case,
            trim: self.trim,
            normalize: self.normalize,
            numeric: self.numeric,
            ip: self.ip,
            ..KeyNormalization::default()
        };
        (self.column, normalization)
    }
}

impl StoredDialect {
    fn of(Dialect { syntax, nulls }: &Dialect) -> Self {
        Self {
            delimiter: syntax.delimiter.clone(),
            quoting: word_for(&QUOTINGS, syntax.quoting),
            null: (*nulls != Nulls::Marked).then(|| nulls.text().into()),
        }
    }

    fn restore(self) -> Option<Dialect> {
        if self.delimiter.is_empty() {
            return None;
        }
        let syntax = Syntax {
            delimiter: self.delimiter,
            quoting: value_of(&QUOTINGS, &self.quoting)?,
            line_end: b'\n',
        };
        let nulls = self
            .null
            .map_or(Nulls::Marked, |word| Nulls::from_option(&word));
        Some(Dialect { syntax, nulls })
    }
}

#[test]
fn a_stored_description_is_written_back_byte_for_byte() {
    let stored = concat!(
        r#"{"columns":[{"name":"price","type":"decimal","scale":2,"decimal":",","#,
        r#""dates":"%d/%m/%Y","arrow":null,"extension":"arrow.json","bare":true}],"#,
        r#""has_names":true,"keys":[{"column":0,"ignore_case":true,"trim":false,"#,
        r#""normalize":true,"numeric":false,"ip":false}],"#,
        r#""dialect":{"delimiter":";","quoting":"lenient","null":"NA"},"revision":1,"#,
        r#""sources":[{"path":"/data/a.csv","size":10,"modified_ns":20}]}"#,
    );
    let description = IndexDescription::from_bytes(stored.as_bytes()).unwrap();
    assert_eq!(description.to_bytes().unwrap(), stored.as_bytes());
    for (sound, damaged) in [(r#""column":0"#, r#""column":1"#), (";", "")] {
        let bytes = stored.replace(sound, damaged).into_bytes();
        assert!(IndexDescription::from_bytes(&bytes).is_none());
    }
}
