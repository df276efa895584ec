//! The types of what a list, a struct or a map holds.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};
use serde::{Deserialize, Serialize};

use crate::column_type::{ColumnType, Type};
use crate::error::{Error, Result};

/// Marks a field of strings that we wrote from untyped cells, so that it is still put in order as
/// those were.
pub const UNTYPED_MARK: &str = "mapjoin.untyped";

/// A struct's field, a list's element, or a map's key or value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub column_type: ColumnType,
}

impl Part {
    /// The name of a list's one part.
    pub const ELEMENT: &str = "element";

    pub fn new(name: &str, column_type: ColumnType) -> Self {
        Self {
            name: name.into(),
            column_type,
        }
    }

    fn of_field(field: &Field) -> Self {
        Self::new(field.name(), ColumnType::of_field(field))
    }

    fn field(&self) -> Option<Field> {
        let mut field = Field::new(&self.name, self.column_type.arrow()?, true);
        if self.column_type.ty != Type::Text && field.data_type().is_string() {
            let marks = field.metadata_mut();
            marks.insert(UNTYPED_MARK.to_owned(), "true".to_owned());
        }
        Some(field)
    }
}

impl ColumnType {
    pub fn list_of(element: Self) -> Self {
        Self::of_parts(Type::List, vec![Part::new(Part::ELEMENT, element)])
    }

    pub fn map_of(key: Self, value: Self) -> Self {
        let parts = vec![Part::new("key", key), Part::new("value", value)];
        Self::of_parts(Type::Map, parts)
    }

    pub fn struct_of(fields: Vec<Part>) -> Self {
        Self::of_parts(Type::Struct, fields)
    }

    fn of_parts(ty: Type, parts: Vec<Part>) -> Self {
        Self { parts, ..ty.into() }
    }

    /// The type of a column that a Parquet file or a data frame stores in this way.
    pub fn of_stored(stored: &DataType) -> Self {
        use DataType::*;
        let unstored = match stored {
            List(element)
            | LargeList(element)
            | ListView(element)
            | LargeListView(element)
            | FixedSizeList(element, _) => Self::list_of(Self::of_field(element)),
            Struct(fields) => Self::struct_of(fields.iter().map(|f| Part::of_field(f)).collect()),
            Map(entries, _) if let Struct(parts) = entries.data_type() => {
                Self::map_of(Self::of_field(&parts[0]), Self::of_field(&parts[1]))
            }
            Dictionary(_, values) => Self::of_stored(values),
            other => Type::of(other).into(),
        };
        Self {
            stored: Some(stored.clone()),
            ..unstored
        }
    }

    pub fn of_field(field: &Field) -> Self {
        let mut column_type = Self::of_stored(field.data_type());
        if field.data_type().is_string() && field.metadata().contains_key(UNTYPED_MARK) {
            column_type.ty = Type::Cell;
        }
        column_type
    }

    /// The Arrow type that it is written with, unless that depends on what its cells turn out to
    /// be.
    pub fn arrow(&self) -> Option<DataType> {
        let field = |position: usize| self.parts[position].field();
        Some(match self.ty {
            _ if self.stored.is_some() => return self.stored.clone(),
            Type::List => DataType::List(Arc::new(field(0)?)),
            Type::Struct => {
                DataType::Struct(self.parts.iter().map(Part::field).collect::<Option<_>>()?)
            }
            Type::Map => {
                let parts = Fields::from(vec![field(0)?.with_nullable(false), field(1)?]);
                let entries = Field::new("key_value", DataType::Struct(parts), false);
                DataType::Map(Arc::new(entries), false)
            }
            ty => return ty.arrow(),
        })
    }

    /// Has it, or each part of it, written as strings if it has no Arrow type.
    pub fn default_to_strings(&mut self) {
        if self.ty.is_nested() {
            let parts = self.parts.iter_mut();
            parts.for_each(|part| part.column_type.default_to_strings());
        } else if self.arrow().is_none() {
            self.stored = Some(DataType::Utf8);
        }
    }

    /// Whether its values may be JSON, which only each row can tell.
    pub fn may_hold_json(&self) -> bool {
        matches!(self.ty, Type::Cell | Type::Text | Type::Null)
    }

    /// The type of a list's elements. `None` if it cannot be a list.
    pub fn element(&self) -> Option<Self> {
        match self.ty {
            Type::List => Some(self.parts[0].column_type.clone()),
            _ => self.json_part(Some(Part::ELEMENT)),
        }
    }

    /// The type of a map's keys. `None` if it cannot be a map.
    pub fn map_key(&self) -> Option<Self> {
        match self.ty {
            Type::Map => Some(self.parts[0].column_type.clone()),
            _ => self.json_part(None),
        }
    }

    /// The type of a map's values. `None` if it cannot be a map.
    pub fn map_value(&self) -> Option<Self> {
        if self.ty == Type::Map {
            return Some(self.parts[1].column_type.clone());
        }
        let is_shared = |first: &&Part| {
            let mut others = self.parts.iter();
            others.all(|other| other.column_type == first.column_type)
        };
        let shared = self.parts.first().filter(is_shared);
        self.json_part(shared.map(|part| part.name.as_str()))
    }

    /// The type of what the JSON in its cells has under a name: untyped, with any hint on how to
    /// write it. `None` if it cannot hold JSON.
    pub fn json_part(&self, name: Option<&str>) -> Option<Self> {
        let hint = self.parts.iter().find(|part| Some(&*part.name) == name);
        self.may_hold_json().then(|| Self {
            parse_options: self.parse_options.clone(),
            ..hint.map_or_else(Self::default, |hint| hint.column_type.clone())
        })
    }

    /// Whether `test` holds for it or, if it is nested, for a type at any depth in it.
    pub fn any_type(&self, test: &impl Fn(&Self) -> bool) -> bool {
        let mut parts = self.parts.iter();
        test(self) || (self.ty.is_nested() && parts.any(|part| part.column_type.any_type(test)))
    }

    /// As text, for the settings of a function.
    pub fn serialized(&self) -> String {
        serde_json::to_string(self).expect("a type is plain data")
    }

    /// The reverse of [`Self::serialized`], within the parser's limit on depth.
    pub fn deserialized(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|_| Error::usage("a type is nested too deep"))
    }

    /// As messages name it, such as `list<struct<id: integer>>`.
    pub fn describe(&self) -> String {
        let part = |part: &Part| match self.ty {
            Type::Struct => format!("{}: {}", part.name, part.column_type.describe()),
            _ => part.column_type.describe(),
        };
        if !self.ty.is_nested() {
            return self.ty.to_string();
        }
        let parts: Vec<String> = self.parts.iter().map(part).collect();
        format!("{}<{}>", self.ty, parts.join(", "))
    }
}
