//! Binds an expression: its operators and `CASE` here, and its other forms by their own modules.

use mapjoin_exec::functions::plus_or_minus;
use mapjoin_plan::{
    Comparison, Expr, Function, TypedExpr, arithmetic, case, compare, whole_quotient,
};
use mapjoin_types::{Error, Result, Type};
use sqlparser::ast::{
    self, BinaryOperator, CaseWhen, CastKind, InTarget, Spanned, UnaryOperator, Value,
};

use crate::binder::Binder;
use crate::bitwise::{bitwise, complement};
use crate::cast::cast;
use crate::literal::{literal, number, typed_literal};
use crate::predicates::{between, has_truth_value, in_list, like};
use crate::row_values::{are_not_distinct, compare_rows};
use crate::scope::Scope;

/// `BETWEEN` and some functions use an argument twice, so nesting them doubles an expression each
/// time.
const LARGEST: usize = 200_000;

/// A part of the query as a message quotes it.
pub(crate) fn shortened(node: &impl ToString) -> String {
    let text = node.to_string();
    text.char_indices()
        .nth(60)
        .map_or(text.clone(), |(at, _)| format!("{}…", &text[..at]))
}

pub(crate) fn boolean(expr: Expr) -> TypedExpr {
    TypedExpr::new(expr, Type::Bool)
}

pub(crate) fn negate_if(negated: bool, expr: Expr) -> TypedExpr {
    boolean(if negated {
        Function::Not.of([expr])
    } else {
        expr
    })
}

/// The operands of a chain of one operator, left to right.
fn chain<'q>(expr: &'q ast::Expr, operator: &BinaryOperator) -> Vec<&'q ast::Expr> {
    let mut operands = Vec::new();
    let mut pending = vec![expr];
    while let Some(expr) = pending.pop() {
        match expr {
            ast::Expr::BinaryOp { left, op, right } if op == operator => {
                pending.extend([&**right, left])
            }
            ast::Expr::Nested(inner) => pending.push(inner),
            other => operands.push(other),
        }
    }
    operands
}

fn comparison_of(operator: &BinaryOperator) -> Option<Comparison> {
    Some(match operator {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::LessOrEqual,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

impl<'q> Binder<'q> {
    /// A condition, as parts that must all be true.
    pub(crate) fn conjuncts(
        &mut self,
        condition: Option<&'q ast::Expr>,
        scope: &Scope,
    ) -> Result<Vec<Expr>> {
        let condition = condition
            .map(|condition| self.truth(condition, scope))
            .transpose()?;
        Ok(condition.map_or(Vec::new(), Expr::into_conjuncts))
    }

    /// A condition in a place where NULL counts as false.
    pub(crate) fn truth(&mut self, expr: &'q ast::Expr, scope: &Scope) -> Result<Expr> {
        let value = self.nested(|binder| binder.bind(expr, scope, true));
        value
            .and_then(|value| value.condition())
            .map_err(|error| self.blame(error, expr))
    }

    pub(crate) fn expr(&mut self, expr: &'q ast::Expr, scope: &Scope) -> Result<TypedExpr> {
        let value = self
            .nested(|binder| binder.bind(expr, scope, false))
            .map_err(|error| self.blame(error, expr))?;
        if value.expr.size() > LARGEST {
            return Err(Error::usage(
                "an expression is larger than the limit, once its functions are written out",
            ));
        }
        Ok(value)
    }

    /// Points an error at an expression, unless a part of that has been blamed already.
    fn blame(&self, error: Error, expr: &ast::Expr) -> Error {
        if error.has_place() {
            error
        } else {
            self.source.at(error, expr.span())
        }
    }

    pub(crate) fn all(
        &mut self,
        exprs: impl IntoIterator<Item = &'q ast::Expr>,
        scope: &Scope,
    ) -> Result<Vec<TypedExpr>> {
        exprs
            .into_iter()
            .map(|expr| self.expr(expr, scope))
            .collect()
    }

    /// With `null_is_false`, whatever reads the result does not tell those two apart.
    fn bind(
        &mut self,
        expr: &'q ast::Expr,
        scope: &Scope,
        null_is_false: bool,
    ) -> Result<TypedExpr> {
        use ast::Expr as E;
        match expr {
            E::Identifier(name) => Ok(scope.resolve(std::slice::from_ref(name))?.value),
            E::CompoundIdentifier(parts) => Ok(scope.resolve(parts)?.value),
            E::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain, scope),
            E::Array(array) => {
                let elements = self.all(&array.elem, scope)?;
                self.scalar_function("array", elements, scope)
            }
            E::Struct { values, fields } if fields.is_empty() => self.struct_literal(values, scope),
            E::Value(value) => literal(&value.value),
            E::TypedString(typed) => typed_literal(typed),
            E::Nested(inner) => self.nested(|binder| binder.bind(inner, scope, null_is_false)),
            E::Cast {
                kind,
                expr,
                data_type,
                format: None,
            } => {
                let or_null = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
                cast(&self.expr(expr, scope)?, data_type, or_null)
            }
            E::UnaryOp {
                op: UnaryOperator::Not | UnaryOperator::BangNot,
                expr,
            } => Ok(negate_if(true, self.expr(expr, scope)?.condition()?)),
            E::UnaryOp {
                op: UnaryOperator::Minus,
                expr,
            } => self.negative(expr, scope),
            E::UnaryOp {
                op: UnaryOperator::Plus,
                expr,
            } => arithmetic('+', &TypedExpr::integer(0), &self.expr(expr, scope)?),
            E::UnaryOp {
                op: UnaryOperator::BitwiseNot,
                expr,
            } => match **expr {
                // The parser takes `~a * b` for `~(a * b)`.
                E::BinaryOp { .. } => Err(Error::usage("it is not clear how far this ~ reaches")
                    .fix("add parentheses, as in (~a) * b")),
                _ => complement(&self.expr(expr, scope)?),
            },
            E::BinaryOp {
                op: op @ (BinaryOperator::And | BinaryOperator::Or),
                ..
            } => self.connective(expr, op, scope, null_is_false),
            E::BinaryOp {
                op: op @ BinaryOperator::StringConcat,
                ..
            } => {
                let parts = self.all(chain(expr, op), scope)?;
                self.scalar_function("concat", parts, scope)
            }
            E::BinaryOp { left, op, right } => self.binary(left, op, right, scope),
            E::Subquery(query) => self.scalar(query, scope),
            E::Case {
                operand,
                conditions,
                else_result,
                ..
            } => self.case(
                operand.as_deref(),
                conditions,
                else_result.as_deref(),
                scope,
            ),
            other => match self.predicate(other, scope, null_is_false)? {
                Some(predicate) => Ok(predicate),
                None => self.function_syntax(other, scope),
            },
        }
    }

    /// Binds the expression if it is one of the tests that `NOT` can be written inside.
    fn predicate(
        &mut self,
        expr: &'q ast::Expr,
        scope: &Scope,
        null_is_false: bool,
    ) -> Result<Option<TypedExpr>> {
        use ast::Expr as E;
        let (negated, test) = match expr {
            E::IsNull(inner)
            | E::IsNotNull(inner)
            | E::IsUnknown(inner)
            | E::IsNotUnknown(inner) => {
                let negated = matches!(expr, E::IsNotNull(_) | E::IsNotUnknown(_));
                (
                    negated,
                    Function::IsNull.of([self.expr(inner, scope)?.expr]),
                )
            }
            E::IsTrue(inner) | E::IsNotTrue(inner) | E::IsFalse(inner) | E::IsNotFalse(inner) => {
                let negated = matches!(expr, E::IsNotTrue(_) | E::IsNotFalse(_));
                let wanted = matches!(expr, E::IsTrue(_) | E::IsNotTrue(_));
                (negated, has_truth_value(&self.expr(inner, scope)?, wanted)?)
            }
            E::IsDistinctFrom(left, right) | E::IsNotDistinctFrom(left, right) => {
                let negated = matches!(expr, E::IsDistinctFrom(..));
                (negated, are_not_distinct(&self.pairs(left, right, scope)?)?)
            }
            E::Between {
                expr,
                negated,
                low,
                high,
            } => {
                let value = self.expr(expr, scope)?;
                let low = self.expr(low, scope)?;
                let high = self.expr(high, scope)?;
                (*negated, between(&value, &low, &high)?)
            }
            E::In {
                expr,
                target: InTarget::List(list),
                negated,
                global: false,
            } => match &self.row(expr, scope)?[..] {
                [value] => (*negated, in_list(value, &self.all(list, scope)?)?),
                row => (*negated, self.row_in_list(row, list, scope)?),
            },
            E::In {
                expr,
                target: InTarget::Subquery(query),
                negated,
                global: false,
            } => {
                let values = self.row(expr, scope)?;
                let null_is_false = null_is_false && !negated;
                (
                    *negated,
                    self.membership(&values, query, scope, null_is_false)?,
                )
            }
            E::Exists { subquery, negated } => (*negated, self.exists(subquery, scope)?),
            E::Like {
                negated,
                any: false,
                expr: text,
                pattern,
                escape_char,
            }
            | E::ILike {
                negated,
                any: false,
                expr: text,
                pattern,
                escape_char,
            } => {
                let function = match expr {
                    E::ILike { .. } => "ilike",
                    _ => "like",
                };
                let text = self.expr(text, scope)?;
                let pattern = self.expr(pattern, scope)?;
                let escape = self.all(escape_char.as_deref(), scope)?;
                (*negated, like(function, &text, &pattern, escape.first())?)
            }
            E::RLike {
                negated,
                expr,
                pattern,
                ..
            } => {
                let arguments = self.all([&**expr, pattern], scope)?;
                let matches = self.scalar_function("regexp_like", arguments, scope)?;
                (*negated, matches.expr)
            }
            _ => return Ok(None),
        };
        Ok(Some(negate_if(negated, test)))
    }

    fn negative(&mut self, operand: &'q ast::Expr, scope: &Scope) -> Result<TypedExpr> {
        if let ast::Expr::Value(value) = operand
            && let Value::Number(text, _) = &value.value
        {
            return Ok(number(&format!("-{text}")));
        }
        arithmetic('-', &TypedExpr::integer(0), &self.expr(operand, scope)?)
    }

    /// A chain of `AND`s or of `OR`s, as one call.
    fn connective(
        &mut self,
        expr: &'q ast::Expr,
        operator: &BinaryOperator,
        scope: &Scope,
        null_is_false: bool,
    ) -> Result<TypedExpr> {
        let mut operands = Vec::new();
        for operand in chain(expr, operator) {
            operands.push(match null_is_false {
                true => self.truth(operand, scope)?,
                false => self.expr(operand, scope)?.condition()?,
            });
        }
        let function = match operator {
            BinaryOperator::And => Function::And,
            _ => Function::Or,
        };
        Ok(boolean(function.of(operands)))
    }

    fn case(
        &mut self,
        operand: Option<&'q ast::Expr>,
        branches: &'q [CaseWhen],
        otherwise: Option<&'q ast::Expr>,
        scope: &Scope,
    ) -> Result<TypedExpr> {
        let operand = self.all(operand, scope)?;
        let mut tests = Vec::new();
        for CaseWhen { condition, .. } in branches {
            tests.push(match operand.first() {
                Some(operand) => {
                    compare(Comparison::Equal, operand, &self.expr(condition, scope)?)?
                }
                None => self.truth(condition, scope)?,
            });
        }
        let results = branches
            .iter()
            .map(|branch| &branch.result)
            .chain(otherwise);
        let mut results = self.all(results, scope)?;
        results.resize(tests.len() + 1, TypedExpr::null());
        case(tests, &results)
    }

    fn binary(
        &mut self,
        left: &'q ast::Expr,
        operator: &BinaryOperator,
        right: &'q ast::Expr,
        scope: &Scope,
    ) -> Result<TypedExpr> {
        use BinaryOperator as B;
        match (left, operator, right) {
            (moment, B::Plus | B::Minus, ast::Expr::Interval(interval))
            | (ast::Expr::Interval(interval), B::Plus, moment) => {
                let moment = self.expr(moment, scope)?;
                return self.add_interval(&moment, interval, *operator == B::Minus, scope);
            }
            (_, B::Spaceship, _) => {
                return are_not_distinct(&self.pairs(left, right, scope)?).map(boolean);
            }
            _ if let Some(comparison) = comparison_of(operator) => {
                return compare_rows(comparison, &self.pairs(left, right, scope)?).map(boolean);
            }
            _ => {}
        }
        let left = self.expr(left, scope)?;
        let right = self.expr(right, scope)?;
        match operator {
            B::BitwiseAnd => bitwise("and", &left, &right),
            B::BitwiseOr => bitwise("or", &left, &right),
            B::BitwiseXor => bitwise("xor", &left, &right),
            B::Plus | B::Minus => plus_or_minus(&left, &right, *operator == B::Minus),
            B::Multiply => arithmetic('*', &left, &right),
            B::Divide => arithmetic('/', &left, &right),
            B::Modulo => arithmetic('%', &left, &right),
            B::DuckIntegerDivide | B::MyIntegerDivide => whole_quotient(&left, &right),
            other => Err(Error::usage(format!(
                "the operator {other} is not supported"
            ))),
        }
    }
}
