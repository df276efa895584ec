//! Arrow arrays as text that reads back as the same values.

use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Int64Type};
use arrow_array::{Array, ArrayRef, GenericStringArray, OffsetSizeTrait};
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_json::writer::{EncoderOptions, make_encoder};
use arrow_schema::{DataType, Field, TimeUnit};
use fearless_simd::{Level, dispatch};
use mapjoin_scan::{Buffer, Bump, Cell, PAD};

use crate::error::{Error, Result};
use crate::value::{TextBuilder, is_valid};
use crate::{date, number};

pub(crate) fn cells<'a>(array: &ArrayRef, scale: Option<u8>, scratch: &'a Bump) -> Result<&'a [Cell<'a>]> {
    let as_type = |to: &DataType| cells(&cast(array, to)?, scale, scratch);
    match array.data_type() {
        DataType::Utf8 => Ok(strings(array.as_string::<i32>(), scratch)),
        DataType::LargeUtf8 => Ok(strings(array.as_string::<i64>(), scratch)),
        DataType::Utf8View => {
            let values = array.as_string_view();
            write_each(array, scratch, |row, out| out.write_all(values.value(row).as_bytes()).ok())
        }
        DataType::Dictionary(_, values) => as_type(values),
        DataType::Int64 => {
            let values = array.as_primitive::<Int64Type>().values();
            if scale.unwrap_or(0) == 0
                && values.iter().fold(0, |bits, &value| bits | value | value.wrapping_add((1 << 27) - 100_000_000))
                    >> 27
                    == 0
            {
                return Ok(small_integers(values, array.nulls(), scratch));
            }
            write_each(array, scratch, |row, out| {
                match scale {
                    None | Some(0) => number::write_integer(values[row], out),
                    Some(least) => number::write_decimal(values[row].into(), 0, least, out),
                }
                Some(())
            })
        }
        other if other.is_integer() && *other != DataType::UInt64 => as_type(&DataType::Int64),
        &DataType::Decimal128(_, own @ 0..) => {
            let values = array.as_primitive::<Decimal128Type>().values();
            write_each(array, scratch, |row, out| {
                number::write_decimal(values[row], own as u8, scale.unwrap_or(own as u8), out);
                Some(())
            })
        }
        DataType::Date64 => as_type(&DataType::Date32),
        DataType::Date32 => {
            let values = array.as_primitive::<Date32Type>().values();
            write_each(array, scratch, |row, out| date::write_date(values[row], out))
        }
        DataType::Timestamp(unit, None) => {
            let per_second = match unit {
                TimeUnit::Second => 1,
                TimeUnit::Millisecond => 1_000,
                TimeUnit::Microsecond => 1_000_000,
                TimeUnit::Nanosecond => 1_000_000_000,
            };
            let ticks = cast(array, &DataType::Int64)?;
            let ticks = ticks.as_primitive::<Int64Type>().values();
            write_each(array, scratch, |row, out| date::write_timestamp(ticks[row], per_second, out))
        }
        DataType::Duration(_) => as_type(&DataType::Int64),
        nested if nested.is_nested() => {
            let (field, options) =
                (Arc::new(Field::new("", nested.clone(), true)), EncoderOptions::default().with_explicit_nulls(true));
            let (mut encoder, mut json) = (make_encoder(&field, array, &options)?, Vec::new());
            write_each(array, scratch, |row, out| {
                json.clear();
                encoder.encode(row, &mut json);
                out.write_all(&json).ok()
            })
        }
        _ => {
            let (formatter, mut text) = (ArrayFormatter::try_new(array, &FormatOptions::new())?, String::new());
            write_each(array, scratch, |row, out| {
                text.clear();
                formatter.value(row).write(&mut text).ok()?;
                out.write_all(text.as_bytes()).ok()
            })
        }
    }
}

/// Each gets eight bytes, and its cell starts after the zeros.
fn small_integers<'a>(values: &[i64], validity: Option<&NullBuffer>, scratch: &'a Bump) -> &'a [Cell<'a>] {
    let words = scratch.alloc_slice_fill_copy(values.len() + PAD / 8, [0; 8]);
    dispatch!(Level::new(), _ => for (word, &value) in words.iter_mut().zip(values) { *word = number::eight_places(value as u32) });
    let all = Cell::new(words.as_flattened(), 8 * values.len());
    let cell = |(row, word): (usize, &[u8; 8])| all.slice(8 * row + number::leading_zeros(*word), 8 * row + 8);
    let cells = scratch.alloc_slice_fill_iter(words[..values.len()].iter().enumerate().map(cell));
    validity.inspect(|validity| {
        cells.iter_mut().zip(*validity).for_each(|(cell, is_valid)| *cell = cell.null_if(!is_valid))
    });
    cells
}

fn strings<'a, O: OffsetSizeTrait>(array: &GenericStringArray<O>, scratch: &'a Bump) -> &'a [Cell<'a>] {
    let offsets = array.value_offsets();
    let first = offsets[0].as_usize();
    let all = Cell::copied(&array.value_data()[first..offsets[array.len()].as_usize()], scratch);
    scratch.alloc_slice_fill_with(array.len(), |row| match is_valid(array.nulls(), row) {
        true => all.slice(offsets[row].as_usize() - first, offsets[row + 1].as_usize() - first),
        false => Cell::null(),
    })
}

fn write_each<'a>(
    array: &ArrayRef,
    scratch: &'a Bump,
    mut write: impl FnMut(usize, &mut Buffer) -> Option<()>,
) -> Result<&'a [Cell<'a>]> {
    let (mut text, validity) = (TextBuilder::new(array.len()), array.logical_nulls());
    for row in 0..array.len() {
        if is_valid(validity.as_ref(), row) {
            write(row, &mut text.bytes)
                .ok_or_else(|| Error::data(format!("a {} value is out of range", array.data_type())).in_row(row))?;
            text.end();
        } else {
            text.null();
        }
    }
    Ok(text.finish(scratch))
}
