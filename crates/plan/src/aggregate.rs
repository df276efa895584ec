//! How a plan refers to aggregate functions. The engine's registry has the functions themselves.

use serde::{Deserialize, Serialize};

use crate::named_function::NamedFunction;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Aggregate {
    pub function: AggregateFunction,
    /// Its one input is a group key, and each distinct one counts once.
    pub distinct: bool,
}

/// A function of the registry, and what planning must know of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AggregateFunction {
    pub named: NamedFunction,
    inputs: usize,
    is_zero_for_no_rows: bool,
    depends_on_order: bool,
}

/// What a cohort's customer bought in the period before. The first that fits counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Returning,
    Switched,
    Converted,
    Other,
    New,
}

impl Class {
    pub const NAMES: [&str; 5] = ["returning", "switched", "converted", "other", "new"];
}

impl Aggregate {
    /// One that takes this many inputs, and gives NULL for no rows.
    pub fn of(named: NamedFunction, inputs: usize) -> Self {
        let function = AggregateFunction {
            named,
            inputs,
            is_zero_for_no_rows: false,
            depends_on_order: false,
        };
        Self {
            function,
            distinct: false,
        }
    }

    /// Likewise, but it gives 0 for no rows.
    pub fn counting(named: NamedFunction, inputs: usize) -> Self {
        let mut aggregate = Self::of(named, inputs);
        aggregate.function.is_zero_for_no_rows = true;
        aggregate
    }

    pub fn distinct_if(self, distinct: bool) -> Self {
        Self { distinct, ..self }
    }

    /// Marks one whose result depends on the places of its rows in the input.
    pub fn in_input_order(mut self) -> Self {
        self.function.depends_on_order = true;
        self
    }

    /// Counts the values that are not NULL.
    pub fn count() -> Self {
        Self::counting(NamedFunction::new("count"), 1)
    }

    /// `count(*)`.
    pub fn count_rows() -> Self {
        Self::counting(NamedFunction::new("count"), 0)
    }

    /// Takes an order key and a value, and gives the value with the least key.
    pub fn least() -> Self {
        Self::of(NamedFunction::new("first in order"), 2)
    }

    /// Whether it gives 0 for a group of no rows. All others give NULL.
    pub fn is_zero_for_no_rows(&self) -> bool {
        self.function.is_zero_for_no_rows
    }

    /// Whether its input must come in order, so that each row's place is the same in every run.
    pub fn depends_on_order(&self) -> bool {
        self.function.depends_on_order
    }

    /// How many of the pipeline's outputs it takes.
    pub fn inputs(&self) -> usize {
        self.function.inputs
    }
}
