//! The syntax of nested values: `a.b[0]`, `[1, 2]` and `struct(a, b AS c)`.

use mapjoin_exec::functions::{field, subscript};
use mapjoin_plan::TypedExpr;
use mapjoin_types::{Error, Result};
use sqlparser::ast::{self, AccessExpr, Ident, Subscript};

use crate::binder::Binder;
use crate::expr::shortened;
use crate::scope::Scope;

/// The names that start `t.a.b[0].c`, which are `t`, `a` and `b`, and the steps after those. There
/// are none if it starts with another kind of expression.
pub(crate) fn leading_names<'q>(
    root: &ast::Expr,
    chain: &'q [AccessExpr],
) -> (Vec<Ident>, &'q [AccessExpr]) {
    let mut names = match root {
        ast::Expr::Identifier(name) => vec![name.clone()],
        ast::Expr::CompoundIdentifier(names) => names.clone(),
        _ => return (Vec::new(), chain),
    };
    let mut rest = chain;
    while let [AccessExpr::Dot(ast::Expr::Identifier(name)), later @ ..] = rest {
        names.push(name.clone());
        rest = later;
    }
    (names, rest)
}

impl<'q> Binder<'q> {
    pub(crate) fn access(
        &mut self,
        root: &'q ast::Expr,
        chain: &'q [AccessExpr],
        scope: &Scope,
    ) -> Result<TypedExpr> {
        let (names, steps) = leading_names(root, chain);
        let mut value = match names.is_empty() {
            true => self.expr(root, scope)?,
            false => scope.resolve(&names)?.value,
        };
        for step in steps {
            value = match step {
                AccessExpr::Dot(ast::Expr::Identifier(name)) => field(&value, &name.value)?,
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    subscript(&value, &self.expr(index, scope)?)?
                }
                other => {
                    let error = Error::usage(format!("`{}` is not supported", shortened(other)));
                    return Err(error.fix("write .name, [0], ['key'] or slice(list, 1, 2)"));
                }
            };
        }
        Ok(value)
    }

    /// A field has its alias, or the name of its column, or else `col1`, `col2` and so on.
    pub(crate) fn struct_literal(
        &mut self,
        values: &'q [ast::Expr],
        scope: &Scope,
    ) -> Result<TypedExpr> {
        let mut arguments = Vec::new();
        for (number, value) in (1..).zip(values) {
            let (name, value) = match value {
                ast::Expr::Named { expr, name } => (name.value.clone(), &**expr),
                ast::Expr::Identifier(name) => (name.value.clone(), value),
                ast::Expr::CompoundIdentifier(names) => (scope.resolve(names)?.name, value),
                _ => (format!("col{number}"), value),
            };
            arguments.extend([TypedExpr::text(&name), self.expr(value, scope)?]);
        }
        if arguments.is_empty() {
            return Err(Error::usage("a struct needs at least one field"));
        }
        self.scalar_function("named_struct", arguments, scope)
    }
}
