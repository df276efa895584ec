//! Comparisons of rows of values, such as `(a, b) < (1, 2)` and `(a, b) IN ((1, 2), (3, 4))`.

use mapjoin_plan::{Comparison, Expr, Function, TypedExpr, compare, join_keys};
use mapjoin_types::{Error, Result, count_of};
use sqlparser::ast;

use crate::binder::Binder;
use crate::scope::Scope;

/// Two values that stand at one position of their rows.
type Pair = (TypedExpr, TypedExpr);

impl<'q> Binder<'q> {
    /// The values of two rows. Anything but a row in parentheses is a row of one.
    pub(crate) fn pairs(
        &mut self,
        left: &'q ast::Expr,
        right: &'q ast::Expr,
        scope: &Scope,
    ) -> Result<Vec<Pair>> {
        let left = self.row(left, scope)?;
        paired(&left, self.row(right, scope)?)
    }

    pub(crate) fn row(&mut self, mut row: &'q ast::Expr, scope: &Scope) -> Result<Vec<TypedExpr>> {
        while let ast::Expr::Nested(inner) = row {
            row = inner;
        }
        match row {
            ast::Expr::Tuple(values) => self.all(values, scope),
            only => self.all([only], scope),
        }
    }

    pub(crate) fn row_in_list(
        &mut self,
        row: &[TypedExpr],
        list: &'q [ast::Expr],
        scope: &Scope,
    ) -> Result<Expr> {
        let mut tests = Vec::new();
        for other in list {
            let pairs = paired(row, self.row(other, scope)?)?;
            tests.push(compare_rows(Comparison::Equal, &pairs)?);
        }
        Ok(match tests.is_empty() {
            true => Expr::boolean(false),
            false => Function::Or.of(tests),
        })
    }
}

fn paired(left: &[TypedExpr], right: Vec<TypedExpr>) -> Result<Vec<Pair>> {
    if left.len() != right.len() {
        let left = count_of(left.len() as u64, "value");
        let cause = format!(
            "a row of {left} cannot be compared with one of {}",
            right.len()
        );
        return Err(Error::usage(cause));
    }
    Ok(left.iter().cloned().zip(right).collect())
}

/// The result is NULL only if the NULLs could decide it either way.
pub(crate) fn compare_rows(comparison: Comparison, pairs: &[Pair]) -> Result<Expr> {
    use Comparison::*;
    let test = |comparison, (left, right): &Pair| compare(comparison, left, right);
    let tests = || {
        pairs
            .iter()
            .map(|pair| test(comparison, pair))
            .collect::<Result<Vec<_>>>()
    };
    let (strictly, or_equal) = match comparison {
        _ if let [only] = pairs => return test(comparison, only),
        Equal => return Ok(Function::And.of(tests()?)),
        NotEqual => return Ok(Function::Or.of(tests()?)),
        Less | LessOrEqual => (Less, LessOrEqual),
        Greater | GreaterOrEqual => (Greater, GreaterOrEqual),
    };
    if pairs.len() > crate::binder::DEEPEST {
        return Err(crate::source::too_deep());
    }
    // A tie is told by `<=` and not by `=`, since the cells `9` and `9.0` tie but are not equal.
    let first = &pairs[0];
    let wins = Function::Or.of([
        test(strictly, first)?,
        compare_rows(comparison, &pairs[1..])?,
    ]);
    Ok(Function::And.of([test(or_equal, first)?, wins]))
}

/// `<=>`, to which NULL equals NULL.
pub(crate) fn are_not_distinct(pairs: &[Pair]) -> Result<Expr> {
    let test = |(left, right): &Pair| Ok(Function::NotDistinct.of(join_keys(left, right)?));
    match pairs {
        [only] => test(only),
        _ => Ok(Function::And.of(pairs.iter().map(test).collect::<Result<Vec<_>>>()?)),
    }
}
