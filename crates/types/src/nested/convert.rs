//! Gives nested values the parts of another type: for a cast, or for a key that is equal where the
//! values are.

use mapjoin_scan::{Bump, Cell};

use super::{Lists, Maps, field_of, spelt_as, structs_of};
use crate::cast::Cast;
use crate::column_type::{ColumnType, ParseOptions, Type};
use crate::date::Zone;
use crate::error::{Error, Result};
use crate::read::{Read, ReadAs};
use crate::vector::Vector;

/// The two types have one shape, except that untyped JSON may stand for any nested part of `to`.
#[derive(Clone, Copy)]
pub struct Conversion<'a> {
    /// Whether the result is a key: its numbers and dates have one spelling, and its maps one
    /// order.
    pub makes_keys: bool,
    pub zone: &'a Zone,
    pub scratch: &'a Bump,
}

impl<'a> Conversion<'a> {
    pub fn apply(
        self,
        values: &Vector<'a>,
        from: &ColumnType,
        to: &ColumnType,
    ) -> Result<Vector<'a>> {
        match to.ty {
            Type::List => self.lists(values, from, to),
            Type::Map => self.maps(values, from, to),
            Type::Struct => self.structs(values, from, to),
            _ => self.scalars(values, from, to),
        }
    }

    fn part(
        self,
        parts: Vector<'a>,
        from: Option<ColumnType>,
        to: &ColumnType,
    ) -> Result<Vector<'a>> {
        let from = from.unwrap_or_default();
        self.apply(&spelt_as(parts, &from, self.scratch)?, &from, to)
    }

    fn lists(self, values: &Vector<'a>, from: &ColumnType, to: &ColumnType) -> Result<Vector<'a>> {
        let element = &to.parts[0].column_type;
        let mut lists = Lists::of(values, self.scratch)?;
        let elements = self.part(lists.elements.clone(), from.element(), element);
        lists.elements = elements.map_err(|error| lists.blame(error))?;
        lists.into_vector(element, self.scratch)
    }

    fn maps(self, values: &Vector<'a>, from: &ColumnType, to: &ColumnType) -> Result<Vector<'a>> {
        let [key, value] = [0, 1].map(|position| &to.parts[position].column_type);
        let maps = Maps::of(values, self.scratch)?;
        let lists = maps.key_lists();
        let blame = |error| lists.blame(error);
        let mut keys = self.part(maps.keys, from.map_key(), key).map_err(blame)?;
        let mut values = self
            .part(maps.values, from.map_value(), value)
            .map_err(blame)?;
        if self.makes_keys {
            let cells = keys.cells(self.scratch)?;
            let mut order: Vec<u32> = (0..cells.len() as u32).collect();
            for row in 0..lists.rows() {
                order[lists.range(row)].sort_by_key(|&entry| cells[entry as usize].bytes());
            }
            keys = keys.take(&order, self.scratch)?;
            values = values.take(&order, self.scratch)?;
        }
        let maps = Maps {
            keys,
            values,
            ..maps
        };
        maps.into_vector(key, value, self.scratch)
    }

    /// The fields of a struct pair up by position, and the keys of JSON by name.
    fn structs(
        self,
        values: &Vector<'a>,
        from: &ColumnType,
        to: &ColumnType,
    ) -> Result<Vector<'a>> {
        let mut columns: Vec<&[Cell]> = Vec::new();
        for (position, field) in to.parts.iter().enumerate() {
            let own = from.parts.get(position).filter(|_| from.ty == Type::Struct);
            let (name, own_type) = match own {
                Some(own) => (&own.name, Some(own.column_type.clone())),
                None => (&field.name, from.json_part(Some(&field.name))),
            };
            let fields = field_of(values, name, self.scratch)?;
            let fields = self.part(fields, own_type, &field.column_type)?;
            columns.push(fields.cells(self.scratch)?);
        }
        if columns.is_empty() {
            return Ok(values.clone());
        }
        let validity = match from.ty {
            Type::Struct => values.validity(),
            _ => Maps::of(values, self.scratch)?.validity,
        };
        Ok(structs_of(
            &to.parts,
            &columns,
            validity.as_ref(),
            self.scratch,
        ))
    }

    fn scalars(
        self,
        values: &Vector<'a>,
        from: &ColumnType,
        to: &ColumnType,
    ) -> Result<Vector<'a>> {
        let read = |what| {
            let parse_options = from.parse_options.clone();
            let read = Read {
                what,
                parse_options,
            };
            read.apply(values, self.zone, self.scratch)
        };
        let has_own_spelling = from.ty != Type::Text
            && from.parse_options != to.parse_options
            && from.parse_options != ParseOptions::default();
        match to.ty {
            Type::Dynamic if self.makes_keys => read(ReadAs::ValueKey),
            _ if self.makes_keys || from == to => Ok(values.clone()),
            ty if ty.is_text() && has_own_spelling => read(ReadAs::Standard),
            ty if ty.is_text() => Ok(values.clone()),
            ty => {
                let cast = Cast::new(ty, &from.parse_options);
                cast.apply(values, self.zone, self.scratch)
                    .map(Vector::Flat)
            }
        }
    }
}

/// Refuses a conversion between types of different shapes.
pub fn check_convertible(from: &ColumnType, to: &ColumnType) -> Result<()> {
    let refusal = || {
        let [from, to] = [from, to].map(ColumnType::describe);
        Error::usage(format!("a {from} cannot be cast to a {to}"))
    };
    match (from.ty.is_nested(), to.ty.is_nested()) {
        (true, true) if from.ty == to.ty && from.parts.len() == to.parts.len() => {
            let mut pairs = from.parts.iter().zip(&to.parts);
            pairs.try_for_each(|(from, to)| check_convertible(&from.column_type, &to.column_type))
        }
        (true, false) if to.ty.is_text() => Ok(()),
        (false, true) if from.may_hold_json() => Ok(()),
        (false, false) => Ok(()),
        _ => Err(refusal()),
    }
}
