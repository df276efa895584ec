//! `CAST`, and the types that SQL can name.

use mapjoin_plan::{Function, TypedExpr};
use mapjoin_types::nested::check_convertible;
use mapjoin_types::number::POWERS_OF_TEN;
use mapjoin_types::{Cast, ColumnType, Error, Part, Result, Type};
use sqlparser::ast::{ArrayElemTypeDef, DataType, ExactNumberInfo, TimezoneInfo};

/// The least and the greatest value of a type, in units of its last digit.
type Range = (i128, i128);

/// With `or_null`, a value that does not fit becomes NULL.
pub(crate) fn cast(value: &TypedExpr, to: &DataType, or_null: bool) -> Result<TypedExpr> {
    let target = resolve_column_type(to)?;
    check_convertible(&value.column_type, &target)?;
    if target.ty.is_nested() {
        return match or_null {
            true => Err(Error::usage("TRY_CAST to a nested type is not supported")),
            false => Ok(value.with_parts_of(&target)),
        };
    }
    let (ty, range) = resolve_type(to)?;
    if ty == Type::Text {
        return Ok(TypedExpr::new(value.canonical().shown(), ty));
    }
    let source = match value.ty() {
        Type::Bool if ty.is_numeric() => value.cast(Type::Bool).cast(Type::Int),
        _ => value.clone(),
    };
    let cast = Cast {
        or_null,
        range,
        ..Cast::new(ty, &source.column_type.parse_options)
    };
    let expr = Function::Cast(cast, source.origin).of([source.expr]);
    Ok(TypedExpr::new(expr, ty))
}

/// Whole numbers in a nested type have 64 bits, and decimals 38 digits, whatever it calls them.
fn resolve_column_type(named: &DataType) -> Result<ColumnType> {
    use ArrayElemTypeDef::{AngleBracket, SquareBracket};
    Ok(match named {
        DataType::Array(AngleBracket(element) | SquareBracket(element, None)) => {
            ColumnType::list_of(resolve_column_type(element)?)
        }
        DataType::Map(key, value, _) => {
            ColumnType::map_of(resolve_column_type(key)?, resolve_column_type(value)?)
        }
        DataType::Struct(fields, _) if !fields.is_empty() => {
            let mut parts: Vec<Part> = Vec::new();
            for field in fields {
                let name = field.field_name.as_ref().map(|name| name.value.as_str());
                let name = name.filter(|&name| parts.iter().all(|part| part.name != name));
                let name = name.ok_or_else(|| Error::usage("each field needs its own name"))?;
                parts.push(Part::new(name, resolve_column_type(&field.field_type)?));
            }
            ColumnType::struct_of(parts)
        }
        scalar => resolve_type(scalar)?.0.into(),
    })
}

fn resolve_type(named: &DataType) -> Result<(Type, Option<Range>)> {
    use DataType::*;
    let bits = |bits: u32| Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1));
    let decimal = |digits: u64, scale: i64| match (digits, scale) {
        (1..=38, 0..) if scale as u64 <= digits => Ok((
            Type::Decimal(scale as u8),
            Some((
                1 - POWERS_OF_TEN[digits as usize],
                POWERS_OF_TEN[digits as usize] - 1,
            )),
        )),
        _ => Err(Error::usage(
            "a DECIMAL has up to 38 digits, and no more of them after the point than that",
        )),
    };
    Ok(match named {
        Text | String(None) | Varchar(_) | Nvarchar(_) | Char(_) | Character(_)
        | CharacterVarying(_) => (Type::Text, None),
        TinyInt(_) => (Type::Int, bits(8)),
        SmallInt(_) => (Type::Int, bits(16)),
        Int(_) | Integer(_) | Int4(_) | Int32 => (Type::Int, bits(32)),
        BigInt(_) | Int8(_) | Int64 | Signed => (Type::Int, None),
        HugeInt => decimal(38, 0)?,
        Decimal(size) | Numeric(size) | Dec(size) => match *size {
            ExactNumberInfo::None => (Type::Number, None),
            ExactNumberInfo::Precision(digits) => decimal(digits, 0)?,
            ExactNumberInfo::PrecisionAndScale(digits, scale) => decimal(digits, scale)?,
        },
        Double(_) | DoublePrecision | Float(_) | Float8 | Float64 | Real => (Type::Float, None),
        Bool | Boolean => (Type::Bool, None),
        Date => (Type::Date, None),
        Timestamp(None, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) | Datetime(None) => {
            (Type::Timestamp, None)
        }
        other => return Err(Error::usage(format!("the type {other} is not supported"))),
    })
}
