//! Spark's `hash` and `xxhash64`. Each argument's bytes are hashed with the hash so far as the
//! seed, and a NULL is passed over.

use arrow_array::Int64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use inventory::submit as register;
use mapjoin_plan::{Expr, Function, NamedFunction, Setting, TypedExpr};
use mapjoin_scan::Buffer;
use mapjoin_types::{
    Error, Number, Numbers, ReadAs, Result, TextBuilder, Type, Vector, canonical_floats, is_valid,
};
use num_bigint::BigInt;
use twox_hash::XxHash64;

use super::bytes::bytes_of;
use crate::functions::registry::ANY;
use crate::functions::spark_type::SparkType;
use crate::functions::{Arguments, Definition, Kernel, ScalarCall};

register!(
    Definition::custom(&["hash"], 1..=ANY, bind).evaluated_by(|arguments| {
        fold(arguments, |seed, bytes| {
            i64::from(murmur3(seed as u32, bytes) as i32)
        })
    })
);
register!(
    Definition::custom(&["xxhash64"], 1..=ANY, bind).evaluated_by(|arguments| {
        fold(arguments, |seed, bytes| {
            XxHash64::oneshot(seed as u64, bytes) as i64
        })
    })
);
register!(Definition::hidden(&["hashed bytes"]).prepared_by(prepare_layout));

const SEED: i64 = 42;

fn bind(call: &ScalarCall) -> Result<TypedExpr> {
    if let Some(nested) = call.arguments.iter().find(|value| value.ty().is_nested()) {
        let cause = format!("{} of a {} is not supported", call.name, nested.ty());
        return Err(Error::usage(cause).fix("hash its parts, or CAST it AS STRING"));
    }
    let inputs: Vec<Expr> = call.arguments.iter().map(hashed_bytes).collect();
    Ok(TypedExpr::new(call.function().of(inputs), Type::Int))
}

fn hashed_bytes(value: &TypedExpr) -> Expr {
    let spark_type = SparkType::of(value);
    let (number, width) = match spark_type {
        SparkType::Void | SparkType::Binary | SparkType::String => return bytes_of(value),
        SparkType::Boolean => (value.cast(Type::Bool).to(Type::Int), 4),
        SparkType::Date => (
            Function::Reinterpret(Type::Int).of([value.to(Type::Date)]),
            4,
        ),
        SparkType::Timestamp => (value.read(ReadAs::UnixMicros), 8),
        SparkType::Int | SparkType::Float => (value.to(value.ty()), 4),
        _ if spark_type.is_wide_decimal() => (value.to(value.ty()), 0),
        _ => (value.to(value.ty()), 8),
    };
    let function = NamedFunction::new("hashed bytes").with(Setting::Number(width));
    function.of([number])
}

/// Lays out numbers as Spark does: little-endian in so many bytes, or with none as a big integer.
struct Layout {
    width: usize,
}

fn prepare_layout(function: &NamedFunction) -> Result<Box<dyn Kernel>> {
    let [Setting::Number(width)] = function.settings[..] else {
        unreachable!("binding gives the width");
    };
    let width = width as usize;
    Ok(Box::new(Layout { width }))
}

impl Layout {
    fn write(&self, number: Number, out: &mut Buffer) {
        match number {
            Number::Float(value) if self.width == 4 => out.extend(&(value as f32).to_le_bytes()),
            Number::Float(value) => out.extend(&value.to_le_bytes()),
            Number::Exact { units, .. } => match i64::try_from(units) {
                Ok(units) if self.width > 0 => out.extend(&units.to_le_bytes()[..self.width]),
                _ => out.extend(&BigInt::from(units).to_signed_bytes_be()),
            },
        }
    }
}

impl Kernel for Layout {
    fn evaluate<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
        let array = arguments.array(0)?;
        let array = array
            .as_primitive_opt()
            .map(canonical_floats)
            .unwrap_or(array);
        let exact = Numbers::of(&array);
        let number = |row| match &exact {
            Some(numbers) => numbers.get(row),
            None => is_valid(array.nulls(), row)
                .then(|| Number::Float(array.as_primitive::<Float64Type>().value(row))),
        };
        let mut results = TextBuilder::new(array.len());
        for row in 0..array.len() {
            match number(row) {
                Some(number) => {
                    self.write(number, &mut results.bytes);
                    results.end();
                }
                None => results.null(),
            }
        }
        Ok(Vector::Cells(results.finish(arguments.scratch())))
    }
}

fn fold<'a>(arguments: &dyn Arguments<'a>, hash: impl Fn(i64, &[u8]) -> i64) -> Result<Vector<'a>> {
    let mut hashes = vec![SEED; arguments.rows()];
    for position in 0..arguments.count() {
        for (seed, cell) in hashes.iter_mut().zip(arguments.cells(position)?) {
            if !cell.is_null() {
                *seed = hash(*seed, cell.bytes());
            }
        }
    }
    Ok(Vector::flat(Int64Array::from(hashes)))
}

/// Unlike the standard Murmur3, Spark's takes each of the last bytes as a whole, signed word.
fn murmur3(seed: u32, bytes: &[u8]) -> u32 {
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().map(|&word| u32::from_le_bytes(word));
    let rest = rest.iter().map(|&byte| byte as i8 as u32);
    let mut hash = seed;
    for word in words.chain(rest) {
        let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15);
        hash = (hash ^ word.wrapping_mul(0x1b87_3593)).rotate_left(13);
        hash = hash.wrapping_mul(5).wrapping_add(0xe654_6b64);
    }
    hash ^= bytes.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}
