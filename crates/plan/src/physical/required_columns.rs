//! Finds the columns that no file of a table may lack. A join key that is NULL throughout a file
//! would lose its rows.

use super::{Input, Part, PhysicalExpr, Plan, Sink, Slot};
use crate::{Expr, Function, Origin};

impl Plan {
    pub(crate) fn require_key_columns(&mut self) {
        let mut required = Vec::new();
        for stage in &self.stages {
            let is_keyed = matches!(stage.sink, Sink::Lookup(_) | Sink::Index(..));
            for pipeline in &stage.pipelines {
                let probed = pipeline
                    .probes()
                    .flat_map(|probe| probe.keys.iter().chain(&probe.point));
                let stored = pipeline.keys.iter().filter(|_| is_keyed);
                required.extend(
                    probed
                        .chain(stored)
                        .filter_map(|key| self.source_column(pipeline.input, key)),
                );
            }
        }
        for Origin { table, column } in required {
            self.tables[table].required_columns.push(column);
        }
    }

    /// The table's column that an expression is, but for how it is compared.
    fn source_column(&self, input: Input, expr: &PhysicalExpr) -> Option<Origin> {
        match (expr, input) {
            (&Expr::Column(Slot(Part::Stream, column)), Input::Table(table)) => {
                Some(Origin { table, column })
            }
            (&Expr::Column(Slot(Part::Lookup(stage), column)), _)
            | (&Expr::Column(Slot(_, column)), Input::Stage(stage)) => {
                let [pipeline] = &self.stages[stage].pipelines[..] else {
                    return None;
                };
                self.source_column(pipeline.input, self.stages[stage].definition(column)?)
            }
            (Expr::Call(function, arguments), _) => {
                let converts = matches!(
                    **function,
                    Function::Cast(..)
                        | Function::Read(..)
                        | Function::Normalize(..)
                        | Function::OrderKey(..)
                        | Function::AddressKey { .. }
                );
                self.source_column(input, arguments.first().filter(|_| converts)?)
            }
            _ => None,
        }
    }
}
