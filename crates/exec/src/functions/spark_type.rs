//! The type that Spark would give a value, which `typeof` names and on which its hashes depend.

use arrow_schema::DataType;
use mapjoin_plan::{Function, TypedExpr};
use mapjoin_types::Type;
use mapjoin_types::number::{PRECISION, SHORT_PRECISION};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SparkType {
    Void,
    Boolean,
    /// Of up to 32 bits.
    Int,
    BigInt,
    Float,
    Double,
    /// Its digits in all, where those are declared.
    Decimal(Option<u8>),
    Date,
    Timestamp,
    Binary,
    String,
}

impl SparkType {
    pub fn of(value: &TypedExpr) -> Self {
        let stored = stored_values(value);
        match value.ty() {
            Type::Null => Self::Void,
            Type::Bool => Self::Boolean,
            Type::Int if is_narrow_integer(value) => Self::Int,
            Type::Int => Self::BigInt,
            Type::Float if stored == Some(&DataType::Float32) => Self::Float,
            Type::Float => Self::Double,
            Type::Decimal(_) | Type::Number => Self::Decimal(precision(value)),
            Type::Date => Self::Date,
            Type::Timestamp => Self::Timestamp,
            _ if is_binary(value) => Self::Binary,
            _ => Self::String,
        }
    }

    /// Whether Spark holds it as a big integer.
    pub fn is_wide_decimal(self) -> bool {
        matches!(self, Self::Decimal(Some(digits)) if digits > SHORT_PRECISION)
    }
}

/// What `typeof` gives.
pub(super) fn type_name(value: &TypedExpr) -> String {
    let name = match SparkType::of(value) {
        _ if value.ty().is_nested() => return value.column_type.describe(),
        SparkType::Void => "void",
        SparkType::Boolean => "boolean",
        SparkType::Int => "int",
        SparkType::BigInt => "bigint",
        SparkType::Float => "float",
        SparkType::Double => "double",
        SparkType::Decimal(_) if value.ty() == Type::Number => "decimal",
        SparkType::Decimal(digits) => {
            let digits = digits.unwrap_or(PRECISION);
            return format!("decimal({digits},{})", value.ty().scale());
        }
        SparkType::Date => "date",
        SparkType::Timestamp => "timestamp",
        SparkType::Binary => "binary",
        SparkType::String => "string",
    };
    name.into()
}

fn stored_values(value: &TypedExpr) -> Option<&DataType> {
    match value.column_type.stored.as_ref()? {
        DataType::Dictionary(_, values) => Some(values),
        other => Some(other),
    }
}

fn is_binary(value: &TypedExpr) -> bool {
    use DataType::{Binary, BinaryView, FixedSizeBinary, LargeBinary};
    let is_bytes = matches!(
        stored_values(value),
        Some(Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
    );
    is_bytes && value.column_type.extension.is_none()
}

/// The most units that the type of a `CAST` holds, if that is narrower than our own.
fn limit_of_cast(value: &TypedExpr) -> Option<i128> {
    match value.expr.as_call()? {
        (Function::Cast(cast, _), _) => cast.range.map(|(_, most)| most),
        _ => None,
    }
}

fn is_narrow_integer(value: &TypedExpr) -> bool {
    use DataType::{Int8, Int16, Int32, UInt8, UInt16};
    matches!(
        stored_values(value),
        Some(Int8 | Int16 | Int32 | UInt8 | UInt16)
    ) || limit_of_cast(value).is_some()
        || value
            .literal()
            .is_some_and(|text| text.parse::<i32>().is_ok())
}

fn precision(value: &TypedExpr) -> Option<u8> {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    match stored_values(value) {
        Some(
            Decimal32(digits, _)
            | Decimal64(digits, _)
            | Decimal128(digits, _)
            | Decimal256(digits, _),
        ) => Some(*digits),
        _ if let Some(text) = value.literal() => {
            let digits = text.trim_start_matches(['-', '0']).bytes();
            Some(digits.filter(u8::is_ascii_digit).count() as u8)
        }
        _ => limit_of_cast(value).map(|most| most.ilog10() as u8 + 1),
    }
}
