//! What the branches of a `CASE` or a `UNION` are together.

use mapjoin_types::{ColumnType, Error, ParseOptions, Part, ReadAs, Result, Type};

use crate::{Expr, Function, NamedFunction, TypedExpr};

/// The type that can hold all of these values.
pub fn unify(values: &[&TypedExpr]) -> Result<ColumnType> {
    let known: Vec<&TypedExpr> = values
        .iter()
        .copied()
        .filter(|value| value.ty() != Type::Null)
        .collect();
    let Some(first) = known.first() else {
        return Ok(Type::Null.into());
    };
    if known
        .iter()
        .all(|value| value.column_type == first.column_type)
    {
        return Ok(first.column_type.clone());
    }
    let all = |test: fn(Type) -> bool| known.iter().all(|value| test(value.ty()));
    let scale = known
        .iter()
        .map(|value| value.ty().scale())
        .max()
        .unwrap_or(0);
    Ok(Type::into(match first.ty() {
        _ if all(Type::is_nested) => return Ok(nested(&known).unwrap_or_else(|| untyped(&known))),
        _ if all(|ty| ty.is_nested() || ty == Type::Text) => Type::Text,
        _ if all(|ty| ty == Type::Int) => Type::Int,
        _ if all(|ty| matches!(ty, Type::Int | Type::Decimal(_))) => Type::Decimal(scale),
        _ if all(Type::is_exact) => Type::Number,
        _ if all(Type::is_numeric) => Type::Float,
        only if known.iter().all(|value| value.ty() == only) && !only.is_text() => only,
        _ if all(Type::is_temporal) => Type::Timestamp,
        _ if known.iter().any(|value| value.ty().is_text()) => return Ok(untyped(&known)),
        ty => {
            let other = known
                .iter()
                .map(|value| value.ty())
                .find(|&other| other != ty)
                .unwrap_or(ty);
            return Err(
                Error::usage(format!("one result is a {ty} and another a {other}"))
                    .fix("CAST them to one type"),
            );
        }
    }))
}

/// The type of nested values of one shape. Those of different shapes meet only as untyped JSON.
fn nested(values: &[&TypedExpr]) -> Option<ColumnType> {
    let first = &values[0].column_type;
    let has_its_shape = |value: &&TypedExpr| {
        let names = value.column_type.parts.iter().map(|part| &part.name);
        value.ty() == first.ty && names.eq(first.parts.iter().map(|part| &part.name))
    };
    if !values.iter().all(has_its_shape) {
        return None;
    }
    let mut parts = Vec::new();
    for (position, Part { name, .. }) in first.parts.iter().enumerate() {
        let part = |value: &&TypedExpr| {
            let part = &value.column_type.parts[position];
            TypedExpr::of_type(Expr::NULL, part.column_type.clone())
        };
        let own: Vec<TypedExpr> = values.iter().map(part).collect();
        parts.push(Part::new(
            name,
            unify(&own.iter().collect::<Vec<_>>()).ok()?,
        ));
    }
    Some(ColumnType {
        parts,
        ..first.ty.into()
    })
}

/// Cells stay as they are, so that `coalesce(price, 0)` still passes `4.50` along. Among values
/// they compare by value.
fn untyped(values: &[&TypedExpr]) -> ColumnType {
    let is_value = |value: &&TypedExpr| {
        value.ty().is_numeric() || value.ty().is_temporal() || value.ty() == Type::Dynamic
    };
    let is_json = |value: &&TypedExpr| value.ty().is_nested() || value.column_type.is_bare;
    let is_dynamic = values.iter().any(is_value) && values.iter().any(|value| value.is_untyped());
    let mut parse_options = values
        .iter()
        .filter(|value| value.is_untyped())
        .map(|value| &value.column_type.parse_options);
    let shared = parse_options
        .next()
        .filter(|&first| parse_options.all(|other| other == first));
    ColumnType {
        ty: if is_dynamic {
            Type::Dynamic
        } else {
            Type::Cell
        },
        parse_options: shared.cloned().unwrap_or_default(),
        is_bare: values.iter().all(is_json),
        ..ColumnType::default()
    }
}

/// A value as one of several that together have `column_type`.
pub fn conform(value: &TypedExpr, column_type: &ColumnType) -> Expr {
    match column_type.ty {
        ty if ty.is_nested() => value.with_parts_of(column_type).expr,
        ty if !ty.is_text() => value.to(ty),
        // Among cells with decimal commas, a computed number must be spelt like them.
        _ if column_type.parse_options.decimal == Some(b',') && value.ty().is_numeric() => {
            NamedFunction::new("replace").of([
                value.canonical().cells(),
                Expr::text("."),
                Expr::text(","),
            ])
        }
        _ if value.column_type.parse_options != column_type.parse_options
            && value.column_type.parse_options != ParseOptions::default() =>
        {
            if value.ty() == Type::Text {
                value.cells()
            } else {
                value.read(ReadAs::Standard)
            }
        }
        _ => value.cells(),
    }
}

/// `build` gets the results in one type, and chooses among them.
pub fn choice(results: &[&TypedExpr], build: impl FnOnce(Vec<Expr>) -> Expr) -> Result<TypedExpr> {
    let column_type = ColumnType {
        stored: None,
        extension: None,
        ..unify(results)?
    };
    let mut origins = results
        .iter()
        .filter(|result| !result.expr.is_constant())
        .map(|result| result.origin);
    let origin = origins
        .next()
        .flatten()
        .filter(|_| origins.next().is_none());
    let typed = TypedExpr::new(
        build(
            results
                .iter()
                .map(|result| conform(result, &column_type))
                .collect(),
        ),
        column_type.ty,
    );
    Ok(TypedExpr {
        column_type: if column_type.ty.is_text() || column_type.ty.is_nested() {
            column_type
        } else {
            typed.column_type
        },
        origin,
        ..typed
    })
}

/// `CASE`, with one result more than it has conditions.
pub fn case(conditions: Vec<Expr>, results: &[TypedExpr]) -> Result<TypedExpr> {
    choice(&results.iter().collect::<Vec<_>>(), |results| {
        let mut conditions = conditions.into_iter();
        let with_condition = |result| conditions.next().into_iter().chain([result]);
        let arguments: Vec<Expr> = results.into_iter().flat_map(with_condition).collect();
        Function::Case.of(arguments)
    })
}
