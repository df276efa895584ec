//! Binds calls with `OVER`.

use mapjoin_plan::TypedExpr;
use mapjoin_types::{Error, Result};

use crate::binder::Binder;
use crate::call_syntax::CallSyntax;
use crate::scope::Scope;

impl<'q> Binder<'q> {
    pub(crate) fn window_call(&mut self, syntax: &CallSyntax<'q>, _: &Scope) -> Result<TypedExpr> {
        Err(Error::usage(format!(
            "the window function {}() OVER is not supported",
            syntax.name
        )))
    }
}
