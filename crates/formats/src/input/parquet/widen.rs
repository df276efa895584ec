//! One type for a column that the files of a table store in different ways, and its values in that
//! type.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use mapjoin_scan::Bump;
use mapjoin_types::date::Zone;
use mapjoin_types::{Cast, ColumnType, Type, Vector};

/// What holds the values of both columns. Where a nested type has no such thing it is kept, and
/// [`widen`] refuses the other.
pub(super) fn common_column_type(ours: &ColumnType, theirs: &ColumnType) -> ColumnType {
    let (Some(our_type), Some(their_type)) = (&ours.stored, &theirs.stored) else {
        let nested = [ours, theirs]
            .into_iter()
            .find(|side| side.stored.as_ref().is_some_and(DataType::is_nested));
        return nested.cloned().unwrap_or_default();
    };
    if ours == theirs || *their_type == DataType::Null {
        return ours.clone();
    }
    if *our_type == DataType::Null {
        return theirs.clone();
    }
    let has_uuid = [ours, theirs]
        .iter()
        .any(|side| side.extension.is_some() && !side.stored.as_ref().is_some_and(is_text));
    match common_type(our_type, their_type).filter(|_| !has_uuid) {
        Some(stored) => {
            let mut common = ColumnType::of_stored(&stored);
            if [ours.ty, theirs.ty].contains(&Type::Cell) {
                common.ty = Type::Cell;
            }
            common
        }
        None if our_type.is_nested() => ours.clone(),
        None if their_type.is_nested() => theirs.clone(),
        // As untyped text each value stays what it was: `7` beside `007`, or an instant beside a
        // time with no zone.
        None => ColumnType::default(),
    }
}

fn is_text(ty: &DataType) -> bool {
    ty.is_string()
        || matches!(
            ty,
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView
        )
}

/// The digits before and after the point of an exact type.
fn digits(ty: &DataType) -> Option<(i16, i16)> {
    use DataType::*;
    Some(match *ty {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale) => {
            (i16::from(precision) - i16::from(scale), scale.max(0).into())
        }
        _ => return None,
    })
}

fn common_type(ours: &DataType, theirs: &DataType) -> Option<DataType> {
    use DataType::*;
    let both = |test: fn(&DataType) -> bool| test(ours) && test(theirs);
    Some(match (ours, theirs) {
        _ if ours == theirs => ours.clone(),
        (Null, only) | (only, Null) => only.clone(),
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => {
            common_type(values, other)?
        }
        _ if both(is_text) => Utf8,
        _ if both(|ty| ty.is_integer() && *ty != UInt64) => Int64,
        _ if let Some((ours, theirs)) = digits(ours).zip(digits(theirs)) => {
            let scale = ours.1.max(theirs.1);
            let precision =
                Some(ours.0.max(theirs.0) + scale).filter(|&precision| precision <= 38)?;
            Decimal128(precision as u8, scale as i8)
        }
        _ if both(DataType::is_numeric) && (ours.is_floating() || theirs.is_floating()) => Float64,
        (Date32 | Date64, Date32 | Date64) => Date32,
        (Date32 | Date64, naive @ Timestamp(_, None))
        | (naive @ Timestamp(_, None), Date32 | Date64) => naive.clone(),
        (Timestamp(our_unit, our_zone), Timestamp(their_unit, their_zone))
            if our_zone.is_some() == their_zone.is_some() =>
        {
            let zone = if our_zone == their_zone {
                our_zone.clone()
            } else {
                Some("UTC".into())
            };
            Timestamp(*our_unit.max(their_unit), zone)
        }
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) => Time64(TimeUnit::Nanosecond),
        (Duration(our_unit), Duration(their_unit)) => Duration(*our_unit.max(their_unit)),
        (
            List(ours) | LargeList(ours) | FixedSizeList(ours, _),
            List(theirs) | LargeList(theirs) | FixedSizeList(theirs, _),
        ) => List(common_field(ours, theirs)?),
        (Struct(ours), Struct(theirs)) => Struct(common_fields(ours, theirs)?),
        (Map(ours, _), Map(theirs, _)) => {
            let (Struct(our_parts), Struct(their_parts)) = (ours.data_type(), theirs.data_type())
            else {
                return None;
            };
            let parts = our_parts
                .iter()
                .zip(their_parts)
                .map(|(ours, theirs)| common_field(ours, theirs));
            Map(
                Arc::new(Field::new(
                    ours.name(),
                    Struct(parts.collect::<Option<Fields>>()?),
                    false,
                )),
                false,
            )
        }
        _ => return None,
    })
}

fn common_field(ours: &FieldRef, theirs: &FieldRef) -> Option<FieldRef> {
    let data_type = common_type(ours.data_type(), theirs.data_type())?;
    let is_nullable = ours.is_nullable() || theirs.is_nullable();
    let is_unchanged = data_type == *ours.data_type() && is_nullable == ours.is_nullable();
    Some(if is_unchanged {
        ours.clone()
    } else {
        Arc::new(Field::new(ours.name(), data_type, is_nullable))
    })
}

/// The fields of either struct.
fn common_fields(ours: &Fields, theirs: &Fields) -> Option<Fields> {
    let optional = |field: &FieldRef| Arc::new(field.as_ref().clone().with_nullable(true));
    let own = ours.iter().map(|field| match theirs.find(field.name()) {
        Some((_, other)) => common_field(field, other),
        None => Some(optional(field)),
    });
    let added = theirs
        .iter()
        .filter(|field| ours.find(field.name()).is_none())
        .map(|field| Some(optional(field)));
    own.chain(added).collect()
}

/// The same values as `target`. `None` if one of them would change.
pub(super) fn widen(array: &ArrayRef, target: &DataType) -> Option<ArrayRef> {
    let own = array.data_type();
    if own == target {
        return Some(array.clone());
    }
    if common_type(target, own)? != *target {
        return None;
    }
    match (own, target) {
        (DataType::Null, _) => Some(new_null_array(target, array.len())),
        (DataType::Dictionary(_, values), _) => widen(&exactly(array, values)?, target),
        (DataType::LargeList(item) | DataType::FixedSizeList(item, _), _) => {
            widen(&exactly(array, &DataType::List(item.clone()))?, target)
        }
        (_, DataType::List(item)) => {
            let list = array.as_list::<i32>();
            let values = widen(list.values(), item.data_type())?;
            Some(Arc::new(
                ListArray::try_new(
                    item.clone(),
                    list.offsets().clone(),
                    values,
                    list.nulls().cloned(),
                )
                .ok()?,
            ))
        }
        (_, DataType::Struct(fields)) => {
            let child = |field: &FieldRef| match array.as_struct().column_by_name(field.name()) {
                Some(child) => widen(child, field.data_type()),
                None => Some(new_null_array(field.data_type(), array.len())),
            };
            let children = fields.iter().map(child).collect::<Option<_>>()?;
            Some(Arc::new(
                StructArray::try_new(fields.clone(), children, array.nulls().cloned()).ok()?,
            ))
        }
        (_, DataType::Map(entries, is_sorted)) => {
            let DataType::Struct(parts) = entries.data_type() else {
                return None;
            };
            let map = array.as_map();
            let children = vec![
                widen(map.keys(), parts[0].data_type())?,
                widen(map.values(), parts[1].data_type())?,
            ];
            let pairs = StructArray::try_new(parts.clone(), children, None).ok()?;
            Some(Arc::new(
                MapArray::try_new(
                    entries.clone(),
                    map.offsets().clone(),
                    pairs,
                    map.nulls().cloned(),
                    *is_sorted,
                )
                .ok()?,
            ))
        }
        (_, DataType::Utf8) => Vector::Cells(Vector::Flat(array.clone()).cells(&Bump::new()).ok()?)
            .into_array()
            .ok(),
        (_, DataType::Float64) => as_floats(array),
        _ => exactly(array, target),
    }
}

fn exactly(array: &ArrayRef, target: &DataType) -> Option<ArrayRef> {
    cast_with_options(
        array,
        target,
        &CastOptions {
            safe: false,
            ..CastOptions::default()
        },
    )
    .ok()
}

fn as_floats(array: &ArrayRef) -> Option<ArrayRef> {
    let scratch = Bump::new();
    let to = |ty: Type, array: &ArrayRef| {
        Cast::from(ty)
            .apply(&Vector::Flat(array.clone()), &Zone::utc(), &scratch)
            .ok()
    };
    let floats = to(Type::Float, array)?;
    let always_fits = digits(array.data_type())
        .is_none_or(|(whole, fraction)| whole + fraction <= f64::DIGITS as i16);
    let own_type = Type::of(array.data_type());
    (always_fits || to(own_type, &floats)?.to_data() == to(own_type, array)?.to_data())
        .then_some(floats)
}
