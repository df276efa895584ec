//! The syntax of function calls. The functions themselves are in the engine's registry.

use mapjoin_exec::functions::{bind, check_argument_count};
use mapjoin_plan::TypedExpr;
use mapjoin_types::{Error, Result};
use sqlparser::ast::{self, CeilFloorKind, DateTimeField, TrimWhereField};

use crate::aggregate_calls::is_aggregate;
use crate::binder::Binder;
use crate::call_syntax::CallSyntax;
use crate::expr::shortened;
use crate::scope::Scope;

impl<'q> Binder<'q> {
    /// Calls, and the functions that have a syntax of their own.
    pub(crate) fn function_syntax(
        &mut self,
        expr: &'q ast::Expr,
        scope: &Scope,
    ) -> Result<TypedExpr> {
        use ast::Expr as E;
        let (name, arguments) = match expr {
            E::Function(function) => return self.call(function, scope),
            E::Extract { field, expr, .. } => (
                "date_part",
                vec![TypedExpr::text(&field.to_string()), self.expr(expr, scope)?],
            ),
            E::Position { expr, r#in } => ("instr", self.all([&**r#in, expr], scope)?),
            E::Ceil { expr: inner, field } | E::Floor { expr: inner, field }
                if *field == CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) =>
            {
                (
                    if matches!(expr, E::Ceil { .. }) {
                        "ceil"
                    } else {
                        "floor"
                    },
                    self.all([&**inner], scope)?,
                )
            }
            E::Substring {
                expr,
                substring_from,
                substring_for,
                ..
            } => {
                let mut arguments = self.all(
                    [Some(expr), substring_from.as_ref(), substring_for.as_ref()]
                        .into_iter()
                        .flatten()
                        .map(|expr| &**expr),
                    scope,
                )?;
                if substring_from.is_none() && substring_for.is_some() {
                    arguments.insert(1, TypedExpr::integer(1));
                }
                ("substr", arguments)
            }
            E::Overlay {
                expr,
                overlay_what,
                overlay_from,
                overlay_for,
            } => {
                let parts = [expr, overlay_what, overlay_from]
                    .into_iter()
                    .chain(overlay_for);
                ("overlay", self.all(parts.map(|part| &**part), scope)?)
            }
            E::Trim {
                trim_where,
                trim_what,
                expr,
                trim_characters,
            } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let parts = [&**expr]
                    .into_iter()
                    .chain(trim_what.as_deref())
                    .chain(trim_characters.iter().flatten());
                let arguments = self.all(parts, scope)?;
                (
                    name,
                    if trim_characters.is_some() {
                        in_trim_order(arguments)
                    } else {
                        arguments
                    },
                )
            }
            other => {
                return Err(Error::usage(format!(
                    "`{}` is not supported",
                    shortened(other)
                )));
            }
        };
        self.scalar_function(name, arguments, scope)
    }

    fn call(&mut self, function: &'q ast::Function, scope: &Scope) -> Result<TypedExpr> {
        let syntax = CallSyntax::of(function)?;
        if syntax.over.is_some() {
            return self.window_call(&syntax, scope);
        }
        if is_aggregate(&syntax.name) {
            return self.aggregate_call(&syntax, scope);
        }
        let mut arguments = self.all(syntax.arguments.iter().copied(), scope)?;
        if syntax.name.ends_with("trim") {
            arguments = in_trim_order(arguments);
        }
        let value = self.scalar_function(&syntax.name, arguments, scope)?;
        syntax.check_is_plain()?;
        Ok(value)
    }

    pub(crate) fn scalar_function(
        &mut self,
        name: &str,
        arguments: Vec<TypedExpr>,
        scope: &Scope,
    ) -> Result<TypedExpr> {
        if name == "input_file_name" {
            check_argument_count(name, arguments.len(), &(0..=0))?;
            let largest = scope
                .scanned
                .iter()
                .rev()
                .max_by_key(|table| table.estimated_bytes);
            return largest.map(|table| table.file_name.clone()).ok_or_else(|| {
                Error::usage("input_file_name() belongs in the SELECT that reads the files")
            });
        }
        bind(name, &arguments, &self.planner.plan.zone)
    }
}

/// Spark writes `trim(characters, text)`, and other engines `trim(text, characters)`. The
/// characters are the argument that is a literal or, of two literals, the shorter.
fn in_trim_order(mut arguments: Vec<TypedExpr>) -> Vec<TypedExpr> {
    let length = |argument: &TypedExpr| {
        argument
            .literal()
            .map_or(usize::MAX, |text| text.chars().count())
    };
    if matches!(&arguments[..], [first, second] if length(first) < length(second)) {
        arguments.reverse();
    }
    arguments
}
