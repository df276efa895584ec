//! Makes Arrow arrays of the lists, structs and maps that a query has computed.

use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow_schema::{DataType, FieldRef};
use mapjoin_scan::Bump;
use mapjoin_types::nested::{field_of, spelt_as};
use mapjoin_types::{ColumnType, Lists, Maps, Result, Vector};

use super::typed::to_array;

/// `target` has the shape of `column_type`.
pub(super) fn nested_array<'a>(
    value: &Vector<'a>,
    column_type: &ColumnType,
    target: &DataType,
    scratch: &'a Bump,
) -> Result<ArrayRef> {
    let part = |position: usize, values: Vector<'a>, field: &FieldRef| {
        let part_type = &column_type.parts[position].column_type;
        let values = spelt_as(values, part_type, scratch)?;
        to_array(values, part_type, field.data_type(), scratch)
    };
    Ok(match target {
        DataType::List(field) => {
            let lists = Lists::of(value, scratch)?;
            let elements = part(0, lists.elements.clone(), field);
            let elements = elements.map_err(|error| lists.blame(error))?;
            let offsets = lists.arrow_offsets();
            let lists = ListArray::try_new(field.clone(), offsets, elements, lists.validity);
            Arc::new(lists?)
        }
        DataType::Map(field, _) if let DataType::Struct(fields) = field.data_type() => {
            let maps = Maps::of(value, scratch)?;
            let lists = maps.key_lists();
            let blame = |error| lists.blame(error);
            let keys = part(0, maps.keys, &fields[0]).map_err(blame)?;
            let values = part(1, maps.values, &fields[1]).map_err(blame)?;
            let entries = StructArray::try_new(fields.clone(), vec![keys, values], None)?;
            let offsets = lists.arrow_offsets();
            let maps = MapArray::try_new(field.clone(), offsets, entries, maps.validity, false);
            Arc::new(maps?)
        }
        DataType::Struct(fields) => {
            let column = |(position, field): (usize, &FieldRef)| {
                part(position, field_of(value, field.name(), scratch)?, field)
            };
            let columns = fields.iter().enumerate().map(column);
            let columns = columns.collect::<Result<_>>()?;
            let (fields, validity) = (fields.clone(), value.validity());
            let structs = StructArray::try_new_with_length(fields, columns, validity, value.len());
            Arc::new(structs?)
        }
        other => unreachable!("no computed value is written as {other}"),
    })
}
