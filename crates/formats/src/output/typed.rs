//! Gives a column the Arrow type that it is written with.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryArray, Int64Array, StringArray, StringViewArray, new_null_array,
};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::date::{self, Zone};
use mapjoin_types::nested::UNTYPED_MARK;
use mapjoin_types::{
    Cast, ColumnType, Error, Extension, Result, Type, Vector, binary, is_valid, quoted,
};

use super::nested::nested_array;
use crate::columnar::EXTENSIONS;
use crate::table::Column;

/// A column's field, with the marks that make it read back as what it is.
pub(super) fn field(column: &Column, data_type: DataType) -> Field {
    let is_untyped_text =
        data_type.is_string() && matches!(column.column_type.ty, Type::Cell | Type::Dynamic);
    let mut field = Field::new(&column.name, data_type, true);
    if is_untyped_text {
        field
            .metadata_mut()
            .insert(UNTYPED_MARK.to_owned(), "true".to_owned());
    }
    if let Some(extension) = column
        .column_type
        .extension
        .filter(|_| column.column_type.stored.is_some())
    {
        let name = EXTENSIONS
            .iter()
            .find(|(_, known)| *known == extension)
            .map_or("", |(name, _)| name);
        field
            .metadata_mut()
            .insert(EXTENSION_TYPE_NAME_KEY.to_owned(), name.to_owned());
        if extension == Extension::Json {
            field
                .metadata_mut()
                .insert(EXTENSION_TYPE_METADATA_KEY.to_owned(), String::new());
        }
    }
    field
}

pub fn to_array<'a>(
    value: Vector<'a>,
    column_type: &ColumnType,
    target: &DataType,
    scratch: &'a Bump,
) -> Result<ArrayRef> {
    let convert = |array: &ArrayRef| {
        Ok(cast_with_options(
            array,
            target,
            &CastOptions {
                safe: false,
                ..CastOptions::default()
            },
        )?)
    };
    // Instants that must be on the run's clock have been put there already.
    let cast = |to| Cast::new(to, &column_type.parse_options).apply(&value, &Zone::utc(), scratch);
    let cells = || value.cells(scratch);
    match (&value, target) {
        // It may be put aside, with all of the buffers that it holds on to.
        (Vector::Flat(array), DataType::Utf8View) if array.data_type() == target => {
            Ok(Arc::new(array.as_string_view().gc()))
        }
        (Vector::Flat(array), _) if array.data_type() == target => Ok(array.clone()),
        (_, DataType::Utf8View) => Ok(Arc::new(views(
            Vector::Cells(cells()?).into_array()?.as_string(),
        ))),
        (_, DataType::Null) => Ok(new_null_array(target, value.len())),
        (_, DataType::Dictionary(_, values)) => {
            convert(&to_array(value.clone(), column_type, values, scratch)?)
        }
        (_, nested) if nested.is_nested() && column_type.stored.is_none() => {
            nested_array(&value, column_type, target, scratch)
        }
        (_, nested) if nested.is_nested() => from_json(cells()?, target),
        (_, DataType::Binary | DataType::LargeBinary | DataType::BinaryView) => {
            let bytes: BinaryArray = cells()?
                .iter()
                .map(|cell| (!cell.is_null()).then(|| binary::read(cell.bytes())))
                .collect();
            convert(&(Arc::new(bytes) as ArrayRef))
        }
        (_, DataType::FixedSizeBinary(_)) => {
            // A UUID has dashes among its digits.
            let decode = |cell: &Cell| {
                cell.text()
                    .map(|text| hex::decode(text.replace('-', "")))
                    .transpose()
                    .map_err(Error::data)
            };
            let bytes: BinaryArray = cells()?.iter().map(decode).collect::<Result<_>>()?;
            convert(&(Arc::new(bytes) as ArrayRef))
        }
        (_, DataType::Duration(_)) => convert(&cast(Type::Int)?),
        (_, DataType::Timestamp(unit, _)) if column_type.stored.is_some() => {
            convert(&ticks(&value, *unit, scratch)?)
        }
        // Arrow reads back what it wrote for these, with more digits than our own types have.
        (_, DataType::Decimal256(..)) if column_type.stored.is_some() => {
            convert(&Vector::Cells(cells()?).into_array()?)
        }
        _ => match Type::of(target) {
            Type::Text | Type::Cell => convert(&Vector::Cells(cells()?).into_array()?),
            Type::Int
                if column_type.stored.is_none()
                    && !value
                        .as_array()
                        .is_some_and(|array| array.data_type().is_integer()) =>
            {
                let whole = cast(Type::Int)?;
                refuse_fractions(cells()?, column_type)?;
                convert(&whole)
            }
            ty => convert(&cast(ty)?),
        },
    }
}

/// Moments as ticks since 1970, with no digit lost.
fn ticks<'a>(value: &Vector<'a>, unit: TimeUnit, scratch: &'a Bump) -> Result<ArrayRef> {
    let per_second = date::ticks_per_second(unit);
    let to_timestamp = Cast::from(Type::Timestamp);
    let (ticks, validity) = to_timestamp.map_moments(value, &Zone::utc(), scratch, |moment| {
        moment.ticks(per_second)
    })?;
    if let Some(row) =
        (0..ticks.len()).find(|&row| ticks[row].is_none() && is_valid(validity.as_ref(), row))
    {
        let cell = quoted(value.cells(scratch)?[row].bytes());
        let error = Error::data(format!(
            "{cell} would lose digits as a timestamp of this column's unit"
        ));
        return Err(error
            .fix("add ::types=COLUMN:text to its table to keep them, or ::types=COLUMN:timestamp to keep microseconds")
            .in_row(row));
    }
    Ok(Arc::new(Int64Array::new(
        ticks.into_iter().map(Option::unwrap_or_default).collect(),
        validity,
    )))
}

/// A part of an array of views holds on to all of its buffers. Handing many over for each batch
/// costs more than a copy.
pub fn compacted(array: ArrayRef) -> ArrayRef {
    match array.as_string_view_opt() {
        Some(views) if views.data_buffers().len() > views.len() / 32 => Arc::new(views.gc()),
        _ => array,
    }
}

/// Arrow's own conversion branches on each length, which cannot be predicted.
#[expect(unsafe_code)]
fn views(strings: &StringArray) -> StringViewArray {
    let scratch = Bump::new();
    let all = Cell::copied(strings.value_data(), &scratch);
    let mut longest = 0;
    let view = |ends: &[i32]| {
        let cell = all.slice(ends[0] as usize, ends[1] as usize);
        longest = longest.max(cell.len());
        let pointer = u128::from(cell.head() as u32) | (ends[0] as u128) << 64;
        cell.len() as u128
            | std::hint::select_unpredictable(cell.len() > 12, pointer, cell.head()) << 32
    };
    let views = strings.value_offsets().windows(2).map(view).collect();
    let buffers: Vec<_> = (longest > 12)
        .then(|| strings.values().clone())
        .into_iter()
        .collect();
    // SAFETY: each view is one string of a valid array: its length, then either all of it and
    // zeros, or four bytes of it, buffer 0 and its offset there.
    unsafe { StringViewArray::new_unchecked(views, buffers.into(), strings.nulls().cloned()) }
}

/// `CAST` rounds, but a cell that is only written out must not change.
fn refuse_fractions(cells: &[Cell], column_type: &ColumnType) -> Result<()> {
    let mut digits = mapjoin_types::number::Digits::default();
    for (row, &cell) in cells
        .iter()
        .enumerate()
        .filter(|(_, cell)| mapjoin_types::number::unsigned(**cell).is_none())
    {
        if digits.read(cell.bytes(), column_type.parse_options.decimal)
            && digits.digits.len() as i64 > digits.point
        {
            let error = Error::data(format!("{} is not a whole number", quoted(cell.bytes())));
            return Err(error
                .fix("declare the column as decimal in ::types=")
                .in_row(row));
        }
    }
    Ok(())
}

fn from_json(cells: &[Cell], target: &DataType) -> Result<ArrayRef> {
    let schema = Arc::new(Schema::new(vec![Field::new("v", target.clone(), true)]));
    let mut decoder = arrow_json::ReaderBuilder::new(schema)
        .with_batch_size(cells.len() + 1)
        .build_decoder()?;
    let mut json = Buffer::default();
    for cell in cells {
        json.extend(b"{\"v\":");
        json.extend(if cell.is_null() {
            b"null"
        } else {
            cell.bytes()
        });
        json.extend(b"}\n");
    }
    decoder.decode(&json)?;
    Ok(decoder.flush()?.map_or_else(
        || new_null_array(target, 0),
        |batch| batch.column(0).clone(),
    ))
}

#[test]
fn views_are_valid() {
    let strings: StringArray = (0..40)
        .map(|len| {
            (len != 5).then(|| {
                "京abcdefghijklmnopqrstuvwxyz"
                    .chars()
                    .take(len)
                    .collect::<String>()
            })
        })
        .collect();
    for strings in [strings.slice(0, 11), strings.slice(3, 30), strings] {
        views(&strings).to_data().validate_full().unwrap();
        assert!(views(&strings).iter().eq(&strings));
    }
}
