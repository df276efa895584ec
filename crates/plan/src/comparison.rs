//! The rules by which two values of any types are compared, matched as keys, or placed in a range.

use mapjoin_types::mixing::Purpose;
use mapjoin_types::{Error, KeyNormalization, Kind, ReadAs, Result, Type};

use crate::{Compared, Comparison, Expr, Function, TypedExpr, UntypedSides, normalized};

/// The type in which two values meet, or `None` if they meet as text.
fn common_type(left: Type, right: Type) -> Result<Option<Type>> {
    let is_open = |ty: Type| ty.is_text() || ty == Type::Null;
    Ok(Some(match (left, right) {
        _ if is_open(left) && is_open(right) => return Ok(None),
        _ if [left, right]
            .iter()
            .all(|&ty| ty.is_nested() || is_open(ty)) =>
        {
            return Ok(None);
        }
        _ if left == right => left,
        (Type::Null, only) | (only, Type::Null) => only,
        _ if [left, right]
            .iter()
            .all(|&ty| ty.is_numeric() || is_open(ty)) =>
        {
            if left == Type::Float || right == Type::Float {
                Type::Float
            } else {
                Type::Number
            }
        }
        _ if [left, right]
            .iter()
            .all(|&ty| ty.is_temporal() || is_open(ty)) =>
        {
            Type::Timestamp
        }
        _ if [left, right]
            .iter()
            .all(|&ty| ty == Type::Bool || is_open(ty)) =>
        {
            Type::Bool
        }
        _ => {
            return Err(
                Error::usage(format!("a {left} cannot be compared with a {right}"))
                    .fix("CAST one of them"),
            );
        }
    }))
}

impl TypedExpr {
    /// A key that is equal where the two sides are, given the other side's type.
    pub fn join_key(&self, other: Type, mut normalization: KeyNormalization) -> Result<Expr> {
        let cells = match common_type(self.ty(), other)? {
            Some(ty) if ty.is_numeric() => {
                normalization.numeric =
                    self.ty() != Type::Int || !(self.is_value || self.column_type.stored.is_some());
                self.cells()
            }
            Some(Type::Timestamp) => self.as_moment().read(ReadAs::MomentKey),
            Some(ty) if ty == self.ty() => self.canonical().cells(),
            Some(ty) => self.to(ty),
            None if [self.ty(), other].contains(&Type::Dynamic) => self.read(ReadAs::ValueKey),
            None => self.cells(),
        };
        Ok(normalized(
            cells,
            normalization,
            self.column_type.parse_options.decimal,
        ))
    }

    /// Text that is declared a date has no time of day. Anything else is read as it is, to the
    /// nanosecond.
    fn as_moment(&self) -> Self {
        if self.ty() == Type::Date {
            self.canonical()
        } else {
            self.clone()
        }
    }

    /// An exact number to compare with `others`.
    pub fn ordinal(&self, others: &[&Self]) -> Expr {
        let dates = others.iter().all(|other| other.literal_moment().is_some());
        if self.is_untyped() {
            self.read(ReadAs::Ordinal { dates })
        } else {
            self.to(Type::Number)
        }
    }
}

pub fn join_keys(left: &TypedExpr, right: &TypedExpr) -> Result<[Expr; 2]> {
    Ok([
        left.join_key(right.ty(), KeyNormalization::default())?,
        right.join_key(left.ty(), KeyNormalization::default())?,
    ])
}

pub fn compare(comparison: Comparison, left: &TypedExpr, right: &TypedExpr) -> Result<Expr> {
    let sides = [left, right];
    let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
    let has_constant = sides.iter().any(|side| side.expr.is_constant());
    let is_date = |side: &&TypedExpr| {
        side.ty() == Type::Date || side.literal_moment().is_some_and(|moment| !moment.has_time)
    };
    let (how, operands) = match common_type(left.ty(), right.ty())? {
        _ if is_equality && !has_constant => (Compared::Bytes, join_keys(left, right)?),
        Some(Type::Timestamp) if sides.iter().all(is_date) => (
            Compared::Values(Type::Date),
            sides.map(|side| side.to(Type::Date)),
        ),
        Some(ty @ Type::Timestamp) => (
            Compared::Values(ty),
            sides.map(|side| side.as_moment().read(ReadAs::Rank)),
        ),
        Some(ty @ Type::Number) => (
            Compared::Values(ty),
            [left.ordinal(&[right]), right.ordinal(&[left])],
        ),
        Some(ty) => (Compared::Values(ty), sides.map(|side| side.to(ty))),
        None if is_equality => (Compared::Bytes, text_keys(left, right)?),
        None => (text_order(left, right), sides.map(TypedExpr::cells)),
    };
    Ok(Function::Compare(comparison, how).of(operands))
}

/// Whether a cell equals this literal if it is the same date, however it is spelt.
pub fn matches_as_date(cell: &TypedExpr, literal: &TypedExpr) -> bool {
    cell.ty() == Type::Cell && literal.ty() == Type::Text && literal.literal_moment().is_some()
}

fn text_keys(left: &TypedExpr, right: &TypedExpr) -> Result<[Expr; 2]> {
    if matches_as_date(left, right) || matches_as_date(right, left) {
        return Ok([left, right].map(|side| side.read(ReadAs::DateKey)));
    }
    join_keys(left, right)
}

fn text_order(left: &TypedExpr, right: &TypedExpr) -> Compared {
    let sides = [left, right];
    let is_word = |side: &&TypedExpr| {
        matches!(
            side.literal_kind(),
            Some(Kind::Text | Kind::Missing | Kind::Blank)
        )
    };
    if sides.iter().any(is_word) || !sides.iter().any(|side| side.is_untyped()) {
        return Compared::Bytes;
    }
    Compared::Untyped(Box::new(UntypedSides {
        parse_options: sides.map(|side| side.column_type.parse_options.clone()),
        origins: sides.map(|side| side.origin),
        literal: sides.iter().position(|side| side.literal().is_some()),
    }))
}

/// The one type by which a point and its bounds are put in order.
pub fn range_type(point: &TypedExpr, bounds: &[&TypedExpr]) -> Result<Type> {
    let types: Vec<Type> = bounds
        .iter()
        .chain([&point])
        .map(|side| side.ty())
        .filter(|&ty| ty != Type::Null)
        .collect();
    Ok(match types[..] {
        [first, ..] if types.iter().all(|&ty| ty == first) => first,
        _ if types.iter().any(|ty| ty.is_temporal()) => Type::Timestamp,
        _ => {
            bounds
                .iter()
                .try_for_each(|bound| common_type(point.ty(), bound.ty()).map(drop))?;
            Type::Cell
        }
    })
}

/// The order key of a point or a bound. `range` tells this range lookup from others. Where
/// `open_below` is given, an empty cell lies below all others, or above.
pub fn range_key(value: &TypedExpr, ty: Type, range: usize, open_below: Option<bool>) -> Expr {
    let value = match ty {
        Type::Text if open_below.is_some() => {
            let is_empty = Function::InList(vec![String::new()]).of([value.cells()]);
            value.as_column(Function::Case.of([is_empty, Expr::NULL, value.cells()]))
        }
        Type::Timestamp => value.as_moment(),
        _ => value.clone(),
    };
    value.order_key(|order| {
        order.ty = ty;
        order.purpose = Purpose::Range(range);
        order.nulls_first = open_below;
    })
}
