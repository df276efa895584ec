//! The rules by which two values of any types are compared, matched as keys, or placed in a range.

use mapjoin_types::mixing::Purpose;
use mapjoin_types::{ColumnType, Error, KeyNormalization, Kind, Part, ReadAs, Result, Type};

use crate::{
    Compared, Comparison, Expr, Function, NamedFunction, TypedExpr, UntypedSides, normalized,
    with_types,
};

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

/// The type in which nested values, or their parts, are equal where their keys are. Parts that
/// compare by value are [`Type::Dynamic`] in it.
pub fn comparable(left: &ColumnType, right: &ColumnType) -> Result<ColumnType> {
    let refusal = || {
        let [left, right] = [left, right].map(ColumnType::describe);
        Error::usage(format!("a {left} cannot be compared with a {right}"))
            .fix("compare their parts, or their JSON with to_json")
    };
    let (nested, other) = match (left.ty, right.ty) {
        (Type::Null, Type::Null) => return Ok(Type::Text.into()),
        (Type::Null, _) => return comparable(right, right),
        (_, Type::Null) => return comparable(left, left),
        (ty, _) if ty.is_nested() => (left, right),
        (_, ty) if ty.is_nested() => (right, left),
        (left, right) => return comparable_scalars(left, right).map(Into::into),
    };
    // JSON may have keys that a struct has no field for.
    let is_json = other.ty == Type::Cell && nested.ty != Type::Struct;
    if !is_json && (other.ty != nested.ty || other.parts.len() != nested.parts.len()) {
        return Err(refusal());
    }
    let untyped = ColumnType::default();
    let mut parts = Vec::new();
    for (position, part) in nested.parts.iter().enumerate() {
        let theirs = other.parts.get(position).filter(|_| !is_json);
        let theirs = theirs.map_or(&untyped, |theirs| &theirs.column_type);
        parts.push(Part::new(
            &part.name,
            comparable(&part.column_type, theirs)?,
        ));
    }
    Ok(ColumnType {
        parts,
        ..nested.ty.into()
    })
}

fn comparable_scalars(left: Type, right: Type) -> Result<Type> {
    Ok(match common_type(left, right)? {
        _ if left == right && matches!(left, Type::Int | Type::Date | Type::Text) => left,
        _ if left == right && left == Type::Bool => Type::Text,
        Some(Type::Bool) => Type::Cell,
        None if ![left, right].contains(&Type::Dynamic) => Type::Cell,
        _ => Type::Dynamic,
    })
}

/// Refuses the types that have no order.
pub fn check_ordered(column_type: &ColumnType) -> Result<()> {
    if !column_type.any_type(&|part| part.ty == Type::Map) {
        return Ok(());
    }
    Err(Error::usage("maps have no order").fix("use their values, or their JSON with to_json"))
}

/// The type in which two values meet part by part. `None` unless one is nested and the other is not
/// plain text, which meets its JSON.
fn nested_type(left: &TypedExpr, right: &TypedExpr) -> Result<Option<ColumnType>> {
    let types = [left.ty(), right.ty()];
    let is_by_parts = types.iter().any(|ty| ty.is_nested()) && !types.contains(&Type::Text);
    let common = is_by_parts.then(|| comparable(&left.column_type, &right.column_type));
    common.transpose()
}

fn key_in(common: &ColumnType, value: &TypedExpr) -> Expr {
    let function = NamedFunction::new("nested key");
    with_types(function, [&value.column_type, common]).of([value.cells()])
}

/// Text that is equal where the values of one nested column are.
pub(crate) fn nested_key(value: &TypedExpr) -> Expr {
    let common = comparable(&value.column_type, &value.column_type);
    key_in(&common.expect("a type meets itself"), value)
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
    normalized_keys(left, right, KeyNormalization::default())
}

/// Keys that are equal where the two sides are, but for the differences that `normalization` drops.
pub fn normalized_keys(
    left: &TypedExpr,
    right: &TypedExpr,
    normalization: KeyNormalization,
) -> Result<[Expr; 2]> {
    // Values of one nested type mostly have one JSON, which is then their key.
    let print_alike = left.column_type == right.column_type && !left.has_several_spellings();
    if !print_alike && let Some(common) = nested_type(left, right)? {
        let key = |side| normalized(key_in(&common, side), normalization, None);
        return Ok([left, right].map(key));
    }
    Ok([
        left.join_key(right.ty(), normalization)?,
        right.join_key(left.ty(), normalization)?,
    ])
}

pub fn compare(comparison: Comparison, left: &TypedExpr, right: &TypedExpr) -> Result<Expr> {
    let sides = [left, right];
    let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
    if !is_equality && let Some(common) = nested_type(left, right)? {
        check_ordered(&common)?;
        let operands = sides.map(|side| side.with_parts_of(&common).nested_order().expr);
        return Ok(Function::Compare(comparison, Compared::Bytes).of(operands));
    }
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
    if let Some(nested) = types.iter().find(|ty| ty.is_nested()) {
        let error = Error::usage(format!("a range lookup cannot take a {nested}"));
        return Err(error.fix("name one of its parts"));
    }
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
